//! The documents of a network as one peer sees them: names, listings and replicas.
