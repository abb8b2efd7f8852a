//! The command line. Each command is a module with a clap `Args` struct and its `run`.

mod append;
mod artifacts;
mod casting;
mod console;
pub mod defaults;
mod demo;
mod documents;
mod export;
mod harvest;
mod help;
mod history;
mod limits;
mod live;
mod logging;
mod members;
mod ownership;
mod partition;
mod plans;
mod put;
mod queries;
mod query;
mod reach;
pub mod request;
mod rights;
mod serve;
mod status;
mod storage;
pub mod table;
mod target;
mod up;
pub mod update;
mod watch;

use std::io;
use std::process::ExitCode;

use clap::{CommandFactory, FromArgMatches, Parser};
pub use target::Target;

pub type Outcome = anyhow::Result<ExitCode>;

/// A command's help is the comment on its `Args`.
macro_rules! commands {
    ($($name:ident($args:ty),)*) => {
        #[derive(clap::Subcommand)]
        enum Command {
            $($name($args),)*
        }

        impl Command {
            fn run(self, target: &Target) -> Outcome {
                match self {
                    $(Command::$name(args) => args.run(target),)*
                }
            }
        }
    };
}

commands! {
    Demo(demo::Demo),
    Query(query::Query),
    Shell(crate::shell::Shell),
    Console(console::Console),
    Explain(plans::Explain),
    Run(plans::Run),
    Update(update::Update),
    Watch(watch::Watch),
    Put(put::Put),
    Get(documents::Get),
    Ls(documents::Ls),
    Rm(documents::Rm),
    Service(documents::Service),
    History(history::History),
    Diff(history::Diff),
    Restore(history::Restore),
    Replicate(documents::Replicate),
    Move(ownership::Move),
    Promote(ownership::Promote),
    Conflicts(ownership::Conflicts),
    Externalise(ownership::Externalise),
    Internalise(ownership::Internalise),
    Partition(partition::Partition),
    Cast(casting::Cast),
    Validate(casting::Validate),
    Send(casting::Send),
    Accept(casting::Accept),
    Require(casting::Require),
    Allow(rights::Allow),
    Group(rights::Group),
    Token(rights::Token),
    Host(artifacts::Host),
    Trace(artifacts::Trace),
    Activate(live::Activate),
    Append(append::Append),
    Subscribe(live::Subscribe),
    Subscriptions(live::Subscriptions),
    Unsubscribe(live::Unsubscribe),
    Harvest(harvest::Harvest),
    Up(up::Up),
    Serve(serve::Serve),
    Invite(members::Invite),
    Members(members::Members),
    Leave(members::Leave),
    Rekey(members::Rekey),
    Status(status::Status),
    Ps(queries::Ps),
    Cancel(queries::Cancel),
    Check(storage::Check),
    Backup(storage::Backup),
    Export(export::Export),
    Reclaim(storage::Reclaim),
    Config(storage::Config),
    Completions(help::Completions),
}

const EXAMPLES: &str = "Examples:
  axml demo                                  a guided tour, with three real peers
  axml query '//book/title' books.xml        query a file, with no peer
  axml up --peers 3                          run a local network; then, in another terminal:
  axml --at p1 put books.xml
  axml --at p3 query 'doc(\"books.xml@p1\")//title'";

/// Query, link and replicate XML documents across peers
#[derive(Parser)]
#[command(name = "axml", version, after_help = EXAMPLES)]
struct Cli {
    #[command(flatten)]
    target: Target,
    #[command(subcommand)]
    command: Command,
}

/// Runs the command that the process was given. Status 0 is success, 1 failure and 2 wrong usage.
pub fn main() -> ExitCode {
    run().unwrap_or_else(|error| {
        // Whoever closed the pipe, as `head` does, has all that it wanted.
        let root = error.chain().next().and_then(|error| error.downcast_ref::<io::Error>());
        if root.is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe) {
            return ExitCode::SUCCESS;
        }
        complain(&error);
        if error.is::<Usage>() { ExitCode::from(2) } else { ExitCode::FAILURE }
    })
}

fn run() -> Outcome {
    let matches = defaults::apply(help::with_examples(Cli::command()))?.get_matches();
    let cli = Cli::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
    crate::memory::watch()?;
    if !matches!(cli.command, Command::Serve(_)) {
        crate::thrift::take_huge_pages();
    }
    cli.command.run(&cli.target)
}

pub fn complain(error: &anyhow::Error) {
    eprintln!("error: {error:#}");
}

/// Wrong usage that clap cannot see.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Usage(pub String);

#[cfg(test)]
#[test]
fn the_arguments_do_not_clash() {
    Cli::command().debug_assert();
}
