//! Tests that drive real axml processes.
