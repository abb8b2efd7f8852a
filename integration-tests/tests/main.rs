//! One test binary, with a module for each subject.

mod changes;
mod commands;
mod examples;
mod files;
mod harness;
mod http;
mod membership;
