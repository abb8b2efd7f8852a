//! A recursive-descent parser that reads characters directly, as XQuery's lexical states require.
//!
//! Names are expanded as they are read. A syntax error ends the parse; any other static error is
//! noted and the parse goes on, so that syntax errors come first.

mod calls;
mod computed;
mod control;
mod declarations;
mod direct;
mod flwor;
mod literals;
mod names;
mod operators;
mod path;
mod primary;
mod prolog;
mod scan;
mod scope;
mod setters;
mod types;
mod update;

use std::sync::Arc;

use axml_xdm::{Error, Result, StaticContext, Str, lexical, ns, recurse};

use crate::program::{Program, UnitId};
use crate::{Expr, ExprKind, Library, MAX_DEPTH, Options, Settings, Span};
use scope::Scope;
pub(crate) use setters::symbols;

/// The prefixes that every module may use.
pub(crate) const PREDECLARED: [(&str, &str); 10] = [
    ("xs", ns::XS),
    ("xsi", ns::XSI),
    ("fn", ns::FN),
    ("math", ns::MATH),
    ("map", ns::MAP),
    ("array", ns::ARRAY),
    ("local", ns::LOCAL),
    ("err", ns::ERR),
    ("output", ns::OUTPUT),
    ("axml", ns::AXML),
];

/// The parts of the static context that only the parser needs.
struct Defaults {
    function_namespace: Str,
    preserve_space: bool,
    empty_greatest: bool,
}

/// The state of reading one module's text.
pub(crate) struct Parser<'a> {
    text: &'a str,
    /// Where the next token starts.
    pos: usize,
    /// Where the last token ended.
    end: usize,
    program: &'a mut Program,
    unit: UnitId,
    options: &'a Options,
    library: &'a dyn Library,
    statics: StaticContext,
    defaults: Defaults,
    scope: Scope,
    /// How many constructs enclose the one being read.
    depth: usize,
    /// How deep the constructs inside the one being read go, so far.
    height: usize,
    /// The `xmlns` attributes of start tags that had to be read twice, by the tag's position.
    late_namespaces: foldhash::HashMap<usize, Vec<(Str, Str)>>,
}

impl<'a> Parser<'a> {
    pub(crate) fn new(
        text: &'a str,
        program: &'a mut Program,
        unit: UnitId,
        options: &'a Options,
        library: &'a dyn Library,
    ) -> Self {
        let (statics, defaults) = initial_context();
        Parser {
            text,
            pos: 0,
            end: 0,
            program,
            unit,
            options,
            library,
            statics,
            defaults,
            scope: Scope::default(),
            depth: 0,
            height: 0,
            late_namespaces: Default::default(),
        }
    }

    /// Reads a main module, and gives its body.
    pub(crate) fn main_module(mut self) -> Result<(Expr, Arc<Settings>)> {
        self.statics.base_uri = self.options.base_uri.as_deref().map(Str::from);
        for (prefix, uri) in &self.options.namespaces {
            self.bind_prefix(prefix.as_str().into(), uri.as_str().into());
        }
        self.begin()?;
        if self.at_words(&["module", "namespace"]) {
            if self.options.library {
                return Ok((Expr::empty(0..0), self.declarations_only()?));
            }
            let error = self.syntax_error("this is a library module, which has no body to run");
            return Err(error.with_hint("import it from a query with `import module`"));
        }
        let settings = self.prolog()?;
        let body = self.expr()?;
        self.finish("an operator or the end of the query")?;
        Ok((body, settings))
    }

    /// Reads a library module.
    pub(crate) fn library_module(mut self, uri: &str) -> Result<()> {
        self.statics.base_uri = Some(uri.into());
        self.begin()?;
        self.declarations_only().map(drop)
    }

    fn declarations_only(&mut self) -> Result<Arc<Settings>> {
        self.module_declaration()?;
        let settings = self.prolog()?;
        self.finish("a declaration or the end of the module").map(|()| settings)
    }

    fn begin(&mut self) -> Result<()> {
        if let Some((at, bad)) = self.text.char_indices().find(|&(_, c)| !lexical::is_char(c)) {
            self.pos = at;
            return Err(self.syntax_error(format!("the character U+{:04X} is not allowed", u32::from(bad))));
        }
        self.advance(if self.text.starts_with('\u{feff}') { '\u{feff}'.len_utf8() } else { 0 });
        self.version_declaration()
    }

    fn finish(&self, wanted: &str) -> Result<()> {
        if self.pos < self.text.len() { Err(self.expected(wanted)) } else { Ok(()) }
    }

    /// The span that the tree records for what was read from `start` on.
    fn span(&self, start: usize) -> Span {
        self.program.unit(self.unit).import.clone().unwrap_or(start..self.end.max(start))
    }

    fn node(&self, kind: ExprKind, start: usize) -> Expr {
        Expr::new(kind, self.span(start))
    }

    /// Notes a static error in what was read from `start` on.
    fn fault(&mut self, code: &str, message: impl Into<String>, start: usize) {
        self.defer(Error::new(code, message), start);
    }

    fn defer(&mut self, error: Error, start: usize) {
        self.program.fault.get_or_insert((self.unit, error.at(start..self.end.max(start))));
    }

    /// Reads a construct one level further in.
    fn nested<T>(&mut self, read: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let beside = std::mem::take(&mut self.height);
        self.depth += 1;
        self.check_depth()?;
        let value = recurse(|| read(self))?;
        self.depth -= 1;
        self.height = beside.max(self.height + 1);
        Ok(value)
    }

    /// Makes a node around what has been read at this level, as a chain of operators does.
    fn wrap(&mut self, kind: ExprKind, start: usize) -> Result<Expr> {
        self.height += 1;
        self.check_depth()?;
        Ok(self.node(kind, start))
    }

    fn check_depth(&self) -> Result<()> {
        // Printing spells out what the parser abbreviates, so a fragment is deeper than its query.
        let most = if self.options.fragment { 4 * MAX_DEPTH } else { MAX_DEPTH };
        if self.depth + self.height <= most {
            return Ok(());
        }
        let error = Error::new("XPDY0130", format!("the query nests more than {most} levels deep"));
        Err(error.at(self.pos..self.pos).with_hint("move parts of it into variables or functions"))
    }
}

fn initial_context() -> (StaticContext, Defaults) {
    thread_local! {
        /// Each query shares these strings rather than allocates them.
        static KNOWN: Vec<(Str, Str)> = PREDECLARED.iter().map(|&(prefix, uri)| (prefix.into(), uri.into())).collect();
    }
    let namespaces = KNOWN.with(Vec::clone);
    let defaults =
        Defaults { function_namespace: ns::FN.into(), preserve_space: false, empty_greatest: false };
    (StaticContext { namespaces, ..StaticContext::default() }, defaults)
}
