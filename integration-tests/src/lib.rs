//! Tests that drive real `axml` processes. They are in `tests/`, with `tests/harness/`.
