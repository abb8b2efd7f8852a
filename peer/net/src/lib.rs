//! Membership and streams between peers, over libp2p.
