//! The XQuery evaluator of one peer.
