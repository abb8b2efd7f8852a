//! Peers on this machine: finding those that run, and starting a network of them.

pub mod follow;
pub mod load;
pub mod network;
pub mod registry;
pub mod seed;
pub mod send;

use std::env;
use std::path::PathBuf;

use anyhow::{Context, Result};

/// Where peers live that were given no folder, and where running ones are listed.
pub fn home() -> Result<PathBuf> {
    let variable = |name| env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    let data = || variable("XDG_DATA_HOME").or_else(|| Some(env::home_dir()?.join(".local/share")));
    variable("AXML_HOME")
        .or_else(|| Some(data()?.join("axml")))
        .context("there is no home folder; set AXML_HOME")
}
