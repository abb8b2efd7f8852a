//! The XQuery 3.1 function library.
