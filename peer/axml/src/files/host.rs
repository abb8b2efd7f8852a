//! The world as a query on files sees it: the user's files, environment and clock.

use std::collections::HashMap;
use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::path::{Path, PathBuf};

use axml_formats::{Cause, Encoding, Format, Options, ReadError};
use axml_functions::Host;
use axml_functions::output::value_text;
use axml_syntax::{Resolver, Source};
use axml_tree::Node;
use axml_xdm::{Error, Moment, Result, Sequence, Str};
use parking_lot::Mutex;
use url::Url;

use super::ReadArgs;

pub struct Files {
    /// The documents read so far, so that each URI gives one node.
    documents: Mutex<HashMap<PathBuf, Node>>,
    now: Moment,
}

impl Files {
    pub fn new() -> Self {
        let now = jiff::Zoned::now();
        let (instant, minutes) = (now.timestamp(), now.offset().seconds() / 60);
        let now = Moment::from_unix(
            instant.as_second(),
            instant.subsec_nanosecond().unsigned_abs(),
            minutes as i16,
        );
        Files { documents: Mutex::default(), now }
    }

    /// Runs `work` while `doc()` of the file's URI gives `root`. It is then forgotten, so that a run
    /// over many files holds one at a time.
    pub fn with_context<T>(&self, root: Option<&Node>, work: impl FnOnce() -> T) -> T {
        let Some((path, root)) = root.and_then(|root| Some((path_of(root.doc.uri()?, None).ok()?, root)))
        else {
            return work();
        };
        let earlier = self.documents.lock().insert(path.clone(), root.clone());
        let outcome = work();
        match earlier {
            Some(earlier) => self.documents.lock().insert(path, earlier),
            None => self.documents.lock().remove(&path),
        };
        outcome
    }

    fn document(&self, path: PathBuf) -> Result<Node> {
        if let Some(root) = self.documents.lock().get(&path) {
            return Ok(root.clone());
        }
        let root = read_file(&path, &ReadArgs::default()).map_err(|error| {
            let hint = matches!(error.cause, Cause::Io(_)).then(|| missing_file_hint(&path)).flatten();
            hint.into_iter().fold(Error::new("FODC0002", error.to_string()), Error::with_hint)
        })?;
        Ok(self.documents.lock().entry(path).or_insert(root).clone())
    }
}

impl Host for Files {
    fn doc(&self, uri: &str, base: Option<&str>) -> Result<Node> {
        self.document(path_of(uri, base).map_err(|cause| Error::new("FODC0002", cause))?)
    }

    fn collection(&self, uri: Option<&str>, base: Option<&str>) -> Result<Sequence> {
        collection(uri, base)?.into_iter().map(|path| self.document(path)).collect()
    }

    fn uri_collection(&self, uri: Option<&str>, base: Option<&str>) -> Result<Vec<Str>> {
        Ok(collection(uri, base)?.iter().filter_map(|path| uri_of(path)).map(Str::from).collect())
    }

    fn text(&self, uri: &str, base: Option<&str>, encoding: Option<&str>) -> Result<Str> {
        let path = path_of(uri, base).map_err(|cause| Error::new("FOUT1170", cause))?;
        let known = |label: &str| {
            let encoding = Encoding::for_label_no_replacement(label.as_bytes());
            encoding.ok_or_else(|| Error::new("FOUT1190", format!("unknown encoding {label:?}")))
        };
        read_text(&path, encoding.map(known).transpose()?).map(Str::from).map_err(|error| {
            Error::new(
                if matches!(error.cause, Cause::Io(_)) { "FOUT1170" } else { "FOUT1190" },
                error.to_string(),
            )
        })
    }

    fn environment(&self) -> Vec<(Str, Str)> {
        let pairs = std::env::vars_os();
        pairs.filter_map(|(name, value)| Some((name.to_str()?.into(), value.to_str()?.into()))).collect()
    }

    fn trace(&self, label: &str, value: &Sequence) {
        let items: Vec<_> =
            value.iter().map(|item| value_text(&item).unwrap_or_else(|e| e.to_string())).collect();
        eprintln!("{label}{}{}", if label.is_empty() { "" } else { ": " }, items.join(", "));
    }

    fn now(&self) -> Moment {
        self.now
    }
}

impl Resolver for Files {
    fn resolve(&self, _: &str, at: &[Str], base: Option<&str>) -> std::result::Result<Vec<Source>, String> {
        if at.is_empty() {
            return Err("name its file, as in `at \"library.xqm\"`".into());
        }
        let source = |location: &Str| {
            let path = path_of(location, base)?;
            let text = read_text(&path, None).map_err(|error| error.to_string())?;
            Ok(Source { uri: uri_of(&path).unwrap_or_else(|| location.to_string()), text })
        };
        at.iter().map(source).collect()
    }
}

/// The `file:` URI of a path.
pub fn uri_of(path: &Path) -> Option<String> {
    let uri = Url::from_file_path(std::path::absolute(path).ok()?).ok()?;
    // Parsing it again resolves `..`, as it does for every URI in a query.
    Url::parse(uri.as_str()).ok().map(String::from)
}

/// The file that a URI names. `?` and `#` are part of its name.
fn path_of(uri: &str, base: Option<&str>) -> std::result::Result<PathBuf, String> {
    let base = base.and_then(|base| Url::parse(base).ok());
    let resolved = Url::options().base_url(base.as_ref()).parse(&uri.replace('?', "%3F").replace('#', "%23"));
    let resolved = resolved.map_err(|error| format!("{uri:?} is not a URI: {error}"))?;
    let path = (resolved.scheme() == "file").then(|| resolved.to_file_path().ok()).flatten();
    path.ok_or_else(|| format!("{resolved} is not a file, and a query on files fetches nothing"))
}

/// A path as the user would write it here.
fn shown(path: &Path) -> String {
    let relative = std::env::current_dir().ok().and_then(|here| path.strip_prefix(here).ok());
    relative.unwrap_or(path).display().to_string()
}

fn open(path: &Path) -> std::result::Result<File, ReadError> {
    File::open(path).map_err(|error| ReadError { name: Some(shown(path)), ..error.into() })
}

fn read_text(path: &Path, encoding: Option<&'static Encoding>) -> std::result::Result<String, ReadError> {
    axml_formats::read_text(open(path)?, &Options { encoding, ..Options::named(shown(path)) })
}

pub fn read_file(path: &Path, args: &ReadArgs) -> std::result::Result<Node, ReadError> {
    read_input(open(path)?, &shown(path), uri_of(path), args)
}

/// Reads a document. Where nothing names its format, it is JSON if it starts as no XML can.
pub fn read_input(
    input: impl Read,
    name: &str,
    uri: Option<String>,
    args: &ReadArgs,
) -> std::result::Result<Node, ReadError> {
    let mut input = BufReader::new(input);
    let format =
        match (args.format.or_else(|| Format::of_name(name)), input.fill_buf().map(<[u8]>::trim_ascii_start))
        {
            (None, Ok([b'{' | b'[', ..])) => Format::Json,
            _ => args.format(name),
        };
    Ok(axml_formats::read(input, format, &Options { uri, ..args.options(name) })?.into_root())
}

/// The files under a folder whose extensions name a format, in order. Hidden ones are left out.
pub fn files_under(folder: &Path) -> walkdir::Result<Vec<PathBuf>> {
    let walk = walkdir::WalkDir::new(folder).follow_links(true).sort_by_file_name().into_iter();
    let visible = walk
        .filter_entry(|entry| entry.depth() == 0 || !entry.file_name().as_encoded_bytes().starts_with(b"."));
    let mut files = Vec::new();
    for entry in visible {
        let entry = entry?;
        if entry.file_type().is_file() && Format::of_name(&entry.file_name().to_string_lossy()).is_some() {
            files.push(entry.into_path());
        }
    }
    Ok(files)
}

/// The files of a folder or a glob.
fn collection(uri: Option<&str>, base: Option<&str>) -> Result<Vec<PathBuf>> {
    let failed = |cause: &dyn ToString| Error::new("FODC0002", cause.to_string());
    let uri = uri.ok_or_else(|| failed(&"name a folder or a glob, as in collection(\"orders/*.xml\")"))?;
    // What comes before the first wildcard, and the base, stand for themselves.
    let wildcard = uri.find(['*', '?', '[']);
    let (folder, pattern) =
        uri.split_at(wildcard.map_or(uri.len(), |at| uri[..at].rfind('/').map_or(0, |slash| slash + 1)));
    let folder =
        path_of(if folder.is_empty() { "." } else { folder }, base).map_err(|cause| failed(&cause))?;
    if pattern.is_empty() {
        return files_under(&folder).map_err(|error| failed(&error));
    }
    let pattern = Path::new(&glob::Pattern::escape(&folder.to_string_lossy())).join(pattern);
    let settings = glob::MatchOptions { require_literal_leading_dot: true, ..glob::MatchOptions::new() };
    let found = glob::glob_with(&pattern.to_string_lossy(), settings).map_err(|error| failed(&error))?;
    let paths = found.collect::<std::result::Result<Vec<_>, _>>().map_err(|error| failed(&error))?;
    Ok(paths.into_iter().filter(|path| path.is_file()).collect())
}

/// What the user may have meant by a file that is not there.
pub fn missing_file_hint(path: &Path) -> Option<String> {
    let name = path.file_name()?.to_str().filter(|_| !path.exists())?;
    let folder = std::path::absolute(path).ok()?.parent()?.read_dir().ok()?;
    let neighbours: Vec<_> = folder.filter_map(|entry| entry.ok()?.file_name().into_string().ok()).collect();
    match axml_syntax::suggest(name, neighbours.iter().map(String::as_str)) {
        Some(near) => Some(format!("did you mean {}?", shown(&path.with_file_name(near)))),
        None => {
            name.contains('@').then(|| "to query a peer's document, start a peer and give no file".into())
        }
    }
}
