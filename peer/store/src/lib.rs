//! The commit log and catalog of a peer.
