//! The algebra of query, send and receive nodes.
