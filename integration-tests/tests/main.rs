//! One test binary, with a module for each subject.

mod access;
mod artifacts;
mod casting;
mod changes;
mod commands;
mod examples;
mod files;
mod harness;
mod http;
mod limits;
mod live;
mod manual;
mod membership;
mod operations;
mod outside;
mod plans;
mod rekey;
mod shell;
mod watches;
