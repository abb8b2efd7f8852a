//! The configuration file, which gives commands other defaults for their options.

use std::path::PathBuf;
use std::{env, fs, io};

use anyhow::{Context, Result, anyhow, bail};
use clap::Command;
use toml::de::{DeTable, DeValue};

/// Names the file. Set to nothing, it turns the file off.
pub const VARIABLE: &str = "AXML_CONFIG";

pub fn apply(command: Command) -> Result<Command> {
    let named = env::var_os(VARIABLE).map(PathBuf::from);
    let path = named.clone().or_else(|| Some(crate::local::home().ok()?.join("config.toml")));
    let Some(path) = path.filter(|path| !path.as_os_str().is_empty()) else { return Ok(command) };
    match fs::read_to_string(&path) {
        Err(error) if named.is_none() && error.kind() != io::ErrorKind::InvalidData && !path.exists() => {
            Ok(command)
        }
        read => read
            .map_err(Into::into)
            .and_then(|text| with_defaults(command, &text))
            .with_context(|| format!("cannot use {}", path.display())),
    }
}

fn with_defaults(mut command: Command, text: &str) -> Result<Command> {
    let table = DeTable::parse(text).map_err(|error| anyhow!("{error}"))?;
    for (name, section) in table.get_ref() {
        let name: &str = name.get_ref();
        let (DeValue::Table(options), Some(found)) = (section.get_ref(), command.find_subcommand_mut(name))
        else {
            bail!("{name} is not a command; options go under a heading such as [serve]");
        };
        for (option, value) in options {
            let option: &str = option.get_ref();
            let argument = found.get_arguments().find(|argument| argument.get_long() == Some(option));
            let id =
                argument.with_context(|| format!("`axml {name}` has no option --{option}"))?.get_id().clone();
            let values = words(value.get_ref())
                .with_context(|| format!("{option} is not a text, number, truth value or list"))?;
            *found = std::mem::take(found).mut_args(|argument| match *argument.get_id() == id {
                true => argument.default_values(values.clone()),
                false => argument,
            });
        }
    }
    Ok(command)
}

/// clap keeps its defaults for as long as the process runs.
fn words(value: &DeValue) -> Option<Vec<&'static str>> {
    let word = match value {
        DeValue::String(text) => text.to_string(),
        DeValue::Integer(number) => number.to_string(),
        DeValue::Boolean(truth) => truth.to_string(),
        DeValue::Array(values) => {
            return values
                .iter()
                .map(|value| words(value.get_ref()))
                .collect::<Option<Vec<_>>>()
                .map(|lists| lists.concat());
        }
        _ => return None,
    };
    Some(vec![word.leak()])
}
