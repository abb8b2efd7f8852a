//! Finding the files that are to be stored, and their names.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use axml_formats::Format;
use walkdir::WalkDir;

const QUERY_EXTENSIONS: [&str; 4] = [".xq", ".xqm", ".xqy", ".xquery"];
/// These are not XML, even if they start as XML or gzipped XML does.
const OTHER_EXTENSIONS: [&str; 3] = [".md", ".tar.gz", ".tgz"];
/// How much of a file is read to see whether it starts with a tag.
const HEAD: u64 = 4096;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Kind {
    Document,
    Service,
}

impl Kind {
    /// Queries are services.
    pub fn of(file_name: &str) -> Kind {
        if without_query_extension(file_name).is_some() { Kind::Service } else { Kind::Document }
    }

    pub fn route(self) -> &'static str {
        match self {
            Kind::Document => "/docs",
            Kind::Service => "/services",
        }
    }
}

fn without_query_extension(name: &str) -> Option<&str> {
    QUERY_EXTENSIONS.iter().find_map(|extension| name.strip_suffix(extension))
}

/// A file, or `-` for standard input, and the name that it will have.
pub struct Source {
    pub path: PathBuf,
    pub name: String,
    pub kind: Kind,
    /// It was found in a folder, and nothing says what format it has.
    pub is_doubtful: bool,
}

/// XML has too many extensions to list. A file that cannot be read is left for sending to report.
fn may_be_xml(path: &Path) -> bool {
    let mut head = Vec::new();
    if OTHER_EXTENSIONS.iter().any(|extension| path.to_string_lossy().ends_with(extension)) {
        return false;
    }
    if File::open(path).and_then(|file| file.take(HEAD).read_to_end(&mut head)).is_err() {
        return true;
    }
    // Byte order marks, the zeros of UTF-16, and white space.
    let first = head.iter().find(|byte| !b"\xEF\xBB\xBF\xFE\xFF\0 \t\r\n".contains(byte));
    first == Some(&b'<') || head.starts_with(b"\x1F\x8B")
}

/// Leaves out, with a note, the files of a folder that have no known format.
pub fn skip_unknown(sources: &mut Vec<Source>) {
    sources.retain(|source| {
        let is_kept = !source.is_doubtful || may_be_xml(&source.path);
        if !is_kept {
            eprintln!("skipped {}: it is of no known format", source.path.display());
        }
        is_kept
    });
}

/// A file under its own name, or the files below a folder under their paths from the folder's
/// name on. `alias` stands in for that file's or folder's name. Hidden files are left out.
pub fn find(path: &Path, alias: Option<&str>, kind_of: impl Fn(&str) -> Kind) -> Result<Vec<Source>> {
    let text = |part: &std::ffi::OsStr| {
        part.to_str().map(str::to_owned).with_context(|| format!("the name {part:?} is not UTF-8"))
    };
    // An `@` in a file's name is part of the name, and a last one with nothing after it means this peer.
    let own = |name: String| if name.contains('@') { name + "@" } else { name };
    let source = |path: PathBuf, name: String| {
        let kind = kind_of(&path.to_string_lossy());
        let bare = without_query_extension(&name).filter(|_| kind == Kind::Service).map(str::to_owned);
        let is_doubtful = kind == Kind::Document && Format::of_name(&name).is_none();
        Source { path, name: own(bare.unwrap_or(name)), kind, is_doubtful }
    };
    let base = match alias {
        Some(alias) => alias.to_owned(),
        None => text(path.file_name().unwrap_or_default())?,
    };
    if !path.is_dir() {
        let only = source(path.to_owned(), base);
        return Ok(vec![Source { name: alias.map_or(only.name, str::to_owned), is_doubtful: false, ..only }]);
    }
    let walk = WalkDir::new(path)
        .follow_links(true)
        .sort_by(|a, b| a.path().as_os_str().cmp(b.path().as_os_str()))
        .into_iter();
    let mut sources = Vec::new();
    for entry in walk
        .filter_entry(|entry| entry.depth() == 0 || !entry.file_name().as_encoded_bytes().starts_with(b"."))
    {
        let entry = entry?;
        if entry.file_type().is_file() {
            let below =
                entry.path().strip_prefix(path)?.iter().map(text).collect::<Result<Vec<_>>>()?.join("/");
            let name =
                if base.is_empty() { below } else { format!("{}/{below}", base.trim_end_matches('/')) };
            sources.push(source(entry.into_path(), name));
        }
    }
    Ok(sources)
}
