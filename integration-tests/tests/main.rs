//! One test binary, with a module for each subject.

mod access;
mod artifacts;
mod casting;
mod changes;
mod commands;
mod description;
mod edges;
mod examples;
mod files;
mod harness;
mod http;
mod limits;
mod live;
mod manual;
mod membership;
#[cfg(target_os = "linux")]
mod namespaces;
mod operations;
mod outside;
mod plans;
mod rekey;
mod runaways;
mod running;
mod shell;
mod watches;
