//! An axml peer: runs plans and calls over its documents and its network.
