//! The `axml` command: a peer with its HTTP interface, and the commands that talk to one.
//!
//! - `http` and `cli` are thin. What a query or a document means is decided in the crates below.
//! - A command reaches a peer only through HTTP, so it can do nothing that `curl` cannot.
//! - Results go to standard output and the rest to standard error.

mod allocator;
mod cli;
mod files;
mod http;
mod local;
mod memory;
mod peer;
mod progress;
mod shell;
mod thrift;

pub use cli::main;
