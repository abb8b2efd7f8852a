//! `axml export`.

use std::fs::{self, File};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, bail};

use super::{Outcome, Target, complain, table};
use crate::http::client::{Call, Client};
use crate::http::routes::documents::Row;
use crate::local::load::Kind;

/// Write documents and services to plain files, as FOLDER/OWNER/NAME.xml and NAME.xq
#[derive(clap::Args)]
pub struct Export {
    /// A new or empty folder
    folder: PathBuf,
    /// Only the names that match, such as 'orders/*' or '*@*' [default: this peer's own]
    glob: Option<String>,
}

impl Export {
    pub fn run(self, target: &Target) -> Outcome {
        if fs::read_dir(&self.folder).is_ok_and(|mut files| files.next().is_some()) {
            bail!("{} is not empty; export into a new folder", self.folder.display());
        }
        let mut client = target.client()?;
        let (mut written, mut status) = (0, ExitCode::SUCCESS);
        for (kind, extension) in [(Kind::Document, ".xml"), (Kind::Service, ".xq")] {
            let mut rows: Vec<Row> =
                client.fetch(Call::get(kind.route()).parameter("match", self.glob.as_ref()))?;
            rows.retain(|row| self.glob.is_some() || row.copy == "own");
            // Names with folders, then names with the extension, have the first claim to a path.
            rows.sort_by_key(|row| {
                (std::cmp::Reverse(row.name.matches('/').count()), !row.name.ends_with(extension))
            });
            let bar = crate::progress::steps(rows.len(), "writing");
            for row in bar.wrap_iter(rows.into_iter()) {
                match self.write(&mut client, kind, extension, &row) {
                    Ok(()) => written += 1,
                    Err(error) => {
                        let error = error.context(format!("{}@{} is not exported", row.name, row.owner));
                        bar.suspend(|| complain(&error));
                        status = ExitCode::FAILURE;
                    }
                }
            }
        }
        eprintln!("wrote {} below {}", table::count(written, "file"), self.folder.display());
        Ok(status)
    }

    /// Writes the version that was listed, so that a commit during the export does not show in part.
    fn write(&self, client: &mut Client, kind: Kind, extension: &str, row: &Row) -> Result<()> {
        axml_documents::check_name(&format!("{}/{}", row.owner, row.name))?;
        let stem = self.folder.join(&row.owner).join(row.name.strip_suffix(extension).unwrap_or(&row.name));
        let (path, mut file) =
            create(&stem, extension).with_context(|| format!("cannot write {}", stem.display()))?;
        let call = Call::get(&format!("{}/{}@{}", kind.route(), row.name, row.owner));
        let version = (row.copy == "own").then_some(&row.version);
        let copied = client.stream(call.parameter("version", version), &mut file);
        if copied.is_err() {
            fs::remove_file(path)?;
        }
        copied.map(drop)
    }
}

/// `a` and `a.xml` both want the file `a.xml`; the second gets `a~2.xml`.
fn create(stem: &Path, extension: &str) -> std::io::Result<(PathBuf, File)> {
    let mut suffix = extension.to_owned();
    for number in 2.. {
        let mut path = stem.to_owned();
        path.as_mut_os_string().push(&suffix);
        fs::create_dir_all(path.parent().unwrap_or(stem))?;
        match File::create_new(&path) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => {
                suffix = format!("~{number}{extension}")
            }
            file => return Ok((path, file?)),
        }
    }
    Err(ErrorKind::AlreadyExists.into())
}
