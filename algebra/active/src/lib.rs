//! What a query demands of a document, and the expansion of its calls.
