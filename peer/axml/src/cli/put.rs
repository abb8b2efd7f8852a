//! `axml put`.

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::bail;

use super::update::WaitArgs;
use super::{Outcome, Target, Usage, table};
use crate::files::ReadArgs;
use crate::http::client::Call;
use crate::local::follow::follow;
use crate::local::load::{self, Kind};

/// Store files or folders as documents of this peer
///
/// A file keeps its name. The files below a folder are named by their paths from the folder's name
/// on, as in orders/2027/17.xml. XML, JSON, JSON Lines, CSV and HTML are told by their extensions,
/// and may be gzipped. Queries (.xq) are stored as services.
#[derive(clap::Args)]
pub struct Put {
    #[command(flatten)]
    files: Files,
    #[command(flatten)]
    read: ReadArgs,
}

impl Put {
    pub fn run(self, target: &Target) -> Outcome {
        let options = self.read.options("");
        self.files.store(Kind::of, self.read.format.is_some(), target, |call| {
            call.parameter("format", self.read.format)
                .parameter("encoding", options.encoding.map(|encoding| encoding.name()))
                .parameter("delimiter", options.delimiter.map(char::from))
                .parameter("header", options.header)
        })
    }
}

#[derive(clap::Args)]
pub struct Files {
    /// Files or folders; - is standard input
    #[arg(required = true, value_name = "FILE")]
    paths: Vec<PathBuf>,
    /// The name to use in place of the file's or the folder's
    #[arg(long = "as", value_name = "NAME")]
    alias: Option<String>,
    /// Store it only if this is still its version, as `axml ls` shows it
    #[arg(long, value_name = "VERSION")]
    if_match: Option<String>,
    /// Keep running, and store each file again when it appears or changes
    #[arg(long, conflicts_with = "if_match")]
    follow: bool,
    #[command(flatten)]
    wait: WaitArgs,
}

impl Files {
    pub fn store(
        &self,
        kind_of: fn(&str) -> Kind,
        has_format: bool,
        target: &Target,
        adjust: impl Fn(Call) -> Call + Sync,
    ) -> Outcome {
        match &self.alias {
            Some(_) if self.paths.len() > 1 => {
                bail!(Usage("--as names one file or folder, not several".into()))
            }
            None if self.paths.iter().any(|path| path == Path::new("-")) => {
                bail!(Usage("standard input needs a name: --as NAME".into()))
            }
            _ => {}
        }
        let find = || {
            let mut sources = Vec::new();
            for path in &self.paths {
                sources.extend(load::find(path, self.alias.as_deref(), kind_of)?);
            }
            sources.iter_mut().for_each(|source| source.is_doubtful &= !has_format);
            Ok(sources)
        };
        if self.follow {
            if let Some(absent) = self.paths.iter().find(|path| !path.exists()) {
                bail!("there is no file or folder {} to follow", absent.display());
            }
            follow(&target.folder()?, find, &|call| adjust(self.wait.apply(call)))?;
        }
        let mut sources = find()?;
        load::skip_unknown(&mut sources);
        if sources.is_empty() {
            bail!("there are no files to store in {}", self.paths[0].display());
        }
        crate::local::send::send(&target.folder()?, &sources, &|call| {
            adjust(self.wait.apply(call).header("if-match", self.if_match.as_ref()))
        })?;
        match &sources[..] {
            [only] if only.kind == Kind::Service => eprintln!("stored the service {}", only.name),
            [only] => eprintln!("stored {}", only.name.strip_suffix('@').unwrap_or(&only.name)),
            _ => eprintln!("stored {}", table::count(sources.len(), "file")),
        }
        Ok(ExitCode::SUCCESS)
    }
}
