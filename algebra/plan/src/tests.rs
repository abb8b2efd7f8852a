//! Plans for a made-up network.
