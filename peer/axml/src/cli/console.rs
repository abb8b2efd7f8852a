//! `axml console`.

use std::io::{self, Write};
use std::process::ExitCode;

use super::{Outcome, Target};
use crate::http::client::Call;
use crate::http::routes::console::Link;

/// Open a peer's web console in the browser, signed in
#[derive(clap::Args)]
pub struct Console {
    /// Only print the link
    #[arg(long)]
    no_open: bool,
}

impl Console {
    pub fn run(self, target: &Target) -> Outcome {
        let link: Link = target.client()?.fetch(Call::post("/sign-in"))?;
        writeln!(io::stdout(), "{}", link.url)?;
        eprintln!("The link signs in one browser tab, within 5 minutes.");
        if !self.no_open && open::that_detached(&link.url).is_err() {
            eprintln!("No browser could be started, so open it yourself.");
        }
        Ok(ExitCode::SUCCESS)
    }
}
