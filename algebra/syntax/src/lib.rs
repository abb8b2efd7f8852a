//! XQuery text to checked expressions, and back.
