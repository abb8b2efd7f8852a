//! `axml query` on files and standard input, with no peer.

mod args;
mod hint;
mod host;

use std::io::{self, BufWriter, IsTerminal, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::Arc;

pub use args::ReadArgs;
use axml_engine::Disk;
use axml_formats::ReadError;
use axml_functions::output::{Output, Style, Writer};
use axml_syntax::{Module, Options};
use axml_tree::{Document, Kind, Name, Node, Test};
use axml_xdm::{Atomic, Error, Result};
use axml_xquery::{Control, Inputs, Query, check};
pub use hint::namespace_probe;
use host::Files;

/// A query, and what it runs on.
#[derive(Default)]
pub struct Job {
    pub text: String,
    /// Where the text is from. Its relative names start there, and otherwise in the current folder.
    pub query_file: Option<PathBuf>,
    /// Files and folders; `-` is standard input.
    pub files: Vec<PathBuf>,
    /// Prefixes and their URIs. The empty prefix is the default element namespace.
    pub namespaces: Vec<(String, String)>,
    pub variables: Vec<(String, String)>,
    pub read: ReadArgs,
    pub style: Option<Style>,
}

impl Job {
    /// Whether the query needs a context item, and standard input can be one.
    pub fn wants_standard_input(&self) -> bool {
        let module = || self.check(Arc::new(Files::new()), |_| Some("urn:any".into()));
        !io::stdin().is_terminal() && module().is_ok_and(|(module, _)| needs_context(&module))
    }

    /// Checks the query. A prefix that it does not declare is asked of `bind`, and those are given too.
    fn check(&self, files: Arc<Files>, bind: impl Fn(&str) -> Option<String>) -> Result<(Module, Borrowed)> {
        let mut options = Options {
            namespaces: self.namespaces.clone(),
            variables: self.variables.iter().map(|(name, _)| Name::local_only(name)).collect(),
            base_uri: host::uri_of(self.query_file.as_deref().unwrap_or(Path::new("query"))),
            resolver: Some(files),
            ..Options::default()
        };
        loop {
            let error = match check(&self.text, &options) {
                Ok(module) => return Ok((module, options.namespaces.split_off(self.namespaces.len()))),
                Err(error) => error,
            };
            let prefix = error.span().filter(|_| error.is("XPST0081")).and_then(|span| self.text.get(span));
            let prefix = prefix.filter(|prefix| options.namespaces.iter().all(|(bound, _)| bound != prefix));
            options
                .namespaces
                .push(prefix.and_then(|prefix| Some((prefix.into(), bind(prefix)?))).ok_or(error)?);
        }
    }
}

/// The prefixes that a query takes from its document, and their URIs.
type Borrowed = Vec<(String, String)>;

fn needs_context(module: &Module) -> bool {
    let globals = module.globals.iter().filter_map(|global| global.value.as_ref());
    module.context_item.value.is_none() && globals.chain([&module.body]).any(|expr| expr.uses_focus())
}

/// The namespace that a document first binds a prefix to.
fn bound_in(doc: &Document, prefix: &str) -> Option<String> {
    let test = Test::new(Kind::Namespace, None, Some(prefix));
    doc.scan(doc.root()..doc.limit(), &test).next().map(|id| doc.value(id).into())
}

/// Runs a job. A file that fails is reported, and the others still run.
pub fn run(job: Job) -> ExitCode {
    let files = Arc::new(Files::new());
    let outcome = job.check(files.clone(), |_| Some("urn:any".into())).and_then(|(module, _)| {
        let terminal = io::stdout().is_terminal();
        let style =
            job.style.unwrap_or(if terminal && !module.updating { Style::Indented } else { Style::Plain });
        let out = BufWriter::with_capacity(if terminal { 0 } else { 1 << 16 }, io::stdout().lock());
        let writer = Writer::new(out, style);
        Session { job: &job, files, compiled: None, writer, style, failed: false, hinted: false }.run(&module)
    });
    match outcome {
        Ok(status) => status,
        // Whoever closed the pipe has all that it wanted.
        Err(error) if error.code_text() == "axml:closed" => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {}", axml_syntax::render(&error, &job.text));
            ExitCode::FAILURE
        }
    }
}

struct Session<'a, W: Write> {
    job: &'a Job,
    files: Arc<Files>,
    /// It is compiled again only for a document that binds its borrowed prefixes differently.
    compiled: Option<(Module, Borrowed, Query)>,
    writer: Writer<W>,
    style: Style,
    failed: bool,
    hinted: bool,
}

impl<W: Write> Session<'_, W> {
    fn run(mut self, module: &Module) -> Result<ExitCode> {
        let job = self.job;
        if job.files.is_empty() && needs_context(module) && !io::stdin().is_terminal() {
            self.path(Path::new("-"), false)?;
        } else if job.files.is_empty() {
            self.evaluate(None)?;
        }
        for path in &job.files {
            self.path(path, job.files.len() > 1)?;
        }
        self.writer.finish()?;
        Ok(if self.failed { ExitCode::FAILURE } else { ExitCode::SUCCESS })
    }

    fn path(&mut self, path: &Path, among_others: bool) -> Result<()> {
        if path.is_dir() {
            match host::files_under(path) {
                Ok(paths) if paths.is_empty() => {
                    self.complain(format_args!("{}: no file to read in it", path.display()))
                }
                Ok(paths) => paths.iter().try_for_each(|path| self.path(path, true))?,
                Err(error) => self.complain(format_args!("{error}")),
            }
            return Ok(());
        }
        match self.read(path).map(|root| self.evaluate(Some(root))) {
            Ok(Err(error)) if among_others && !error.is_fatal() => {
                let report = axml_syntax::render(&error, &self.job.text);
                self.complain(format_args!("{}: {report}", path.display()));
            }
            Ok(outcome) => outcome?,
            Err(error) => match host::missing_file_hint(path).filter(|_| path != "-") {
                Some(hint) => self.complain(format_args!("{error}\nhint: {hint}")),
                None => self.complain(format_args!("{error}")),
            },
        }
        Ok(())
    }

    fn read(&self, path: &Path) -> std::result::Result<Node, ReadError> {
        if path == "-" {
            return host::read_input(io::stdin().lock(), "standard input", None, &self.job.read);
        }
        host::read_file(path, &self.job.read)
    }

    fn complain(&mut self, message: std::fmt::Arguments<'_>) {
        // The results so far come first. If they cannot be written, the last flush says so.
        let _ = self.writer.get_mut().flush();
        eprintln!("error: {message}");
        self.failed = true;
    }

    fn compile(&mut self, root: Option<&Node>) -> Result<Query> {
        let bind = |prefix: &str| bound_in(&root?.doc, prefix);
        if let Some((_, borrowed, query)) = &self.compiled
            && borrowed.iter().all(|(prefix, uri)| bind(prefix).as_ref() == Some(uri))
        {
            return Ok(query.clone());
        }
        let (module, borrowed) = self.job.check(self.files.clone(), bind).map_err(|error| match root {
            Some(_) if error.is("XPST0081") => {
                error.with_hint("the document does not bind it either; add --ns PREFIX=URI")
            }
            _ => error,
        })?;
        let query = Query::compile(&module)?;
        self.compiled = Some((module, borrowed, query.clone()));
        Ok(query)
    }

    fn inputs(&self, root: Option<&Node>) -> Inputs {
        let variable =
            |(name, value): &(String, String)| (Name::local_only(name), Atomic::untyped(&**value).into());
        let variables = self.job.variables.iter().map(variable).collect();
        Inputs {
            host: self.files.clone(),
            context: root.cloned().map(Into::into),
            variables,
            control: Control::default().with_scratch(Arc::new(Disk::new(&std::env::temp_dir(), None))),
        }
    }

    fn evaluate(&mut self, root: Option<Node>) -> Result<()> {
        let (root, before) = (root.as_ref(), self.writer.count());
        let query = self.compile(root)?;
        self.files.clone().with_context(root, || {
            match root {
                _ if !query.is_updating() => query.run(self.inputs(root), &mut self.writer)?,
                Some(root) => self.update(&query, root)?,
                None => {
                    return Err(Error::new(
                        "XUST0001",
                        "an update needs a file, or a peer: see `axml update`",
                    ));
                }
            }
            // One item may well be a count of nothing.
            if !self.hinted
                && self.writer.count() <= before + 1
                && let Some(hint) = self.hint(root)
            {
                let _ = self.writer.get_mut().flush();
                eprintln!("hint: {hint}");
                self.hinted = true;
            }
            Ok(())
        })
    }

    /// Writes the document as the update leaves it. The file is not touched.
    fn update(&mut self, query: &Query, root: &Node) -> Result<()> {
        let mut result = root.doc.clone();
        for updated in query.update(self.inputs(Some(root)))? {
            if updated.before != root.doc {
                return Err(Error::axml(
                    "read-only",
                    "an update on a file may change only that file's document",
                ));
            }
            result = updated.after;
        }
        // Only the whole document's own text has its DOCTYPE.
        self.writer.item(if self.style == Style::Plain {
            result.to_xml().into()
        } else {
            result.into_root().into()
        })
    }

    fn hint(&self, root: Option<&Node>) -> Option<String> {
        let (module, ..) = self.compiled.as_ref()?;
        let probe = namespace_probe(module, root.is_some_and(|root| root.doc.has_namespaces()))?;
        let base_uri = module.settings.statics.base_uri.as_deref().map(String::from);
        let query = Query::compile(&check(&probe, &Options { base_uri, ..Options::default() }).ok()?).ok()?;
        Some(query.evaluate(self.inputs(root)).ok()?.single()?.string_value().ok()?.into_owned())
    }
}
