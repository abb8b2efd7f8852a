//! The examples under each command's `--help`, and `axml completions`.

use std::io::{self, Write};
use std::process::ExitCode;

use clap::{Command, CommandFactory};

use super::{Cli, Outcome, Target};

/// One a line. Each is shown under the command that is its second word.
const EXAMPLES: &str = include_str!("examples.txt");

pub fn with_examples(command: Command) -> Command {
    command.mut_subcommands(|command| {
        let own = EXAMPLES.lines().filter(|line| line.split(' ').nth(1) == Some(command.get_name()));
        let lines: String = own.flat_map(|line| ["\n  ", line]).collect();
        if lines.is_empty() || command.get_after_help().is_some() {
            return command;
        }
        command.after_help(format!("Examples:{lines}"))
    })
}

/// Print the script with which a shell completes axml's commands and options
#[derive(clap::Args)]
pub struct Completions {
    shell: clap_complete::Shell,
}

impl Completions {
    pub fn run(self, _: &Target) -> Outcome {
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut Cli::command(), "axml", &mut script);
        io::stdout().write_all(&script)?;
        Ok(ExitCode::SUCCESS)
    }
}

#[cfg(test)]
#[test]
fn every_example_is_understood() {
    for line in EXAMPLES.lines() {
        let words = shlex::split(line).unwrap().into_iter().take_while(|word| word != ">" && word != "<");
        Cli::command().try_get_matches_from(words).unwrap_or_else(|error| panic!("{line}\n{error}"));
    }
}

#[cfg(test)]
#[test]
fn every_command_has_an_example() {
    for command in with_examples(Cli::command()).get_subcommands() {
        assert!(command.get_after_help().is_some(), "examples.txt lacks `{}`", command.get_name());
    }
}
