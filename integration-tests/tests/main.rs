//! One test binary, with a module for each subject.

mod casting;
mod changes;
mod commands;
mod examples;
mod files;
mod harness;
mod http;
mod live;
mod manual;
mod membership;
mod operations;
mod plans;
mod shell;
mod watches;
