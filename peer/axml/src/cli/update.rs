//! `axml update`, and the options of any write that waits for copies.

use std::process::ExitCode;

use super::request::QueryArgs;
use super::{Outcome, Target};
use crate::http::client::Call;
use crate::http::routes::update::Updated;

/// Change documents of this peer with XQuery Update: all of the changes apply, or none
///
/// For example: axml update 'replace value of node doc("stock")//item[@id = "a"]/@count with 7'
#[derive(clap::Args)]
pub struct Update {
    #[command(flatten)]
    query: QueryArgs,
    /// Apply it once, however often it is sent with this key within a day
    #[arg(long, value_name = "KEY")]
    idempotency_key: Option<String>,
    #[command(flatten)]
    wait: WaitArgs,
}

impl Update {
    pub fn run(self, target: &Target) -> Outcome {
        let call = Call::post("/update")
            .json(&self.query.request()?)
            .header("idempotency-key", self.idempotency_key);
        let updated: Updated = target.client()?.fetch(self.wait.apply(call))?;
        report(&updated);
        Ok(ExitCode::SUCCESS)
    }
}

pub fn report(updated: &Updated) {
    let verb = if updated.repeated { "had already updated" } else { "updated" };
    for row in &updated.changed {
        eprintln!("{verb} {} to version {}", row.name, row.version);
    }
    if updated.changed.is_empty() {
        eprintln!("no stored node was targeted, so nothing changed");
    }
}

#[derive(clap::Args)]
pub struct WaitArgs {
    /// Return only once this many peers, the owner included, have the change on disk
    #[arg(long, value_name = "N")]
    copies: Option<usize>,
    /// How long to wait for them [default: 30s]
    #[arg(long, value_name = "TIME", requires = "copies")]
    timeout: Option<humantime::Duration>,
}

impl WaitArgs {
    pub fn apply(&self, call: Call) -> Call {
        call.parameter("copies", self.copies).parameter("timeout", self.timeout)
    }
}
