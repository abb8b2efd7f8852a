//! The XQuery data model: items, sequences, types and errors.
