//! `axml invite`, `axml members`, `axml leave` and `axml rekey`.

use std::io::{self, Write};
use std::num::NonZeroU32;
use std::process::ExitCode;

use super::{Outcome, Target, Usage, table};
use crate::http::client::Call;
use crate::http::routes::members::{Invitation, Member, SHORT_KEY};

/// Print a ticket with which another peer can join
#[derive(clap::Args)]
pub struct Invite {
    /// How long the ticket works, such as 10m or 7d [default: 24h]
    #[arg(long, value_name = "DURATION")]
    valid: Option<humantime::Duration>,
    /// How many peers can join with it [default: 1]
    #[arg(long, value_name = "N")]
    uses: Option<NonZeroU32>,
}

impl Invite {
    pub fn run(self, target: &Target) -> Outcome {
        let call = Call::post("/invite").parameter("valid", self.valid).parameter("uses", self.uses);
        print_invitation(&target.client()?.fetch(call)?)?;
        Ok(ExitCode::SUCCESS)
    }
}

pub fn print_invitation(invitation: &Invitation) -> io::Result<()> {
    writeln!(io::stdout(), "{}", invitation.ticket)?;
    eprintln!(
        "It admits {} until {}: axml serve --name NAME {}--join TICKET",
        table::count(invitation.uses as usize, "peer"),
        expiry(invitation.valid_seconds),
        if invitation.loopback_only { "" } else { "--listen 0.0.0.0:4700 " },
    );
    if invitation.loopback_only {
        eprintln!(
            "Only peers on this machine can use it, since this peer has only loopback addresses. \
            For others, restart it with --listen 0.0.0.0:4700."
        );
    } else if invitation.private_only {
        eprintln!(
            "Only peers on this private network can use it. For others, invite from a member with a public \
            address, or forward a port to this peer and name it with --advertise."
        );
    }
    Ok(())
}

fn expiry(valid_seconds: u64) -> String {
    let end = jiff::Zoned::now().saturating_add(std::time::Duration::from_secs(valid_seconds));
    end.strftime("%Y-%m-%d %H:%M").to_string()
}

/// List the members of the network, or remove one
#[derive(clap::Args)]
pub struct Members {
    #[command(subcommand)]
    action: Option<Action>,
    #[command(flatten)]
    json: table::Json,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Put a member out of the network; it needs a new ticket to come back
    Remove {
        /// Its name, or its key as `axml members` shows it
        peer: String,
    },
}

impl Members {
    pub fn run(self, target: &Target) -> Outcome {
        let mut client = target.client()?;
        match self.action {
            Some(Action::Remove { peer }) => {
                client.send(Call::delete(&format!("/members/{peer}")))?;
                eprintln!("removed {peer}");
            }
            None => self.json.or_else(&mut client, Call::get("/members"), print)?,
        }
        Ok(ExitCode::SUCCESS)
    }
}

pub fn print(members: Vec<Member>) -> io::Result<()> {
    let row = |member: Member| {
        let addresses: Vec<String> = member.addresses.iter().map(ToString::to_string).collect();
        let round_trip = member.round_trip_ms.map_or("-".into(), |time| format!("{time:.1} ms"));
        [
            member.name,
            member.relay.map_or(member.state, |relay| format!("relayed by {relay}")),
            round_trip,
            member.key.chars().take(SHORT_KEY).collect(),
            addresses.join(" "),
        ]
    };
    table::print(["NAME", "STATE", "ROUND TRIP", "KEY", "ADDRESS"], members.into_iter().map(row))
}

/// Take this peer out of its network; it keeps running, and keeps its documents
#[derive(clap::Args)]
pub struct Leave {}

impl Leave {
    pub fn run(self, target: &Target) -> Outcome {
        target.client()?.send(Call::post("/leave"))?;
        eprintln!("this peer now stands alone; restart it with --join TICKET to join a network");
        Ok(ExitCode::SUCCESS)
    }
}

/// Give a stopped peer a new key, and print it; the peer keeps its name, documents and rights
#[derive(clap::Args)]
pub struct Rekey {}

impl Rekey {
    pub fn run(self, target: &Target) -> Outcome {
        let (Some(dir), None) = (&target.dir, &target.at) else {
            anyhow::bail!(Usage("stop the peer, and give its folder with --dir".into()));
        };
        writeln!(io::stdout(), "{}", crate::peer::replace_key(dir)?)?;
        eprintln!(
            "start the peer to tell the others, and then take a new backup: earlier ones hold the old key"
        );
        Ok(ExitCode::SUCCESS)
    }
}
