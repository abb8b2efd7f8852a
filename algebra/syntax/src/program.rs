//! A main module and its libraries while they are being read.

use std::collections::VecDeque;

use axml_tree::Name;
use axml_xdm::{Error, Result, Str};
use foldhash::HashSet;

use crate::parser::Parser;
use crate::{
    ContextItemDecl, FunctionDecl, Global, Library, MAX_MODULES, Module, Options, Source, Span, link, locate,
};

/// An index into [`Program::units`].
pub(crate) type UnitId = usize;

/// The main module.
pub(crate) const MAIN: UnitId = 0;

/// One module.
#[derive(Default)]
pub(crate) struct Unit {
    /// A library's target namespace.
    pub namespace: Option<Str>,
    /// The main module's import through which a library was first reached.
    pub import: Option<Span>,
    /// A library's text.
    source: Option<Source>,
    /// The namespaces that it imports.
    pub imports: HashSet<Str>,
    /// The prefixes that its prolog binds.
    pub prefixes: HashSet<Str>,
}

/// An import whose modules are yet to be read.
pub(crate) struct Import {
    pub by: UnitId,
    pub span: Span,
    pub namespace: Str,
    pub at: Vec<Str>,
    pub base: Option<Str>,
}

/// A variable or function of a prolog.
pub(crate) struct Declared<T> {
    pub value: T,
    pub unit: UnitId,
    pub private: bool,
    /// The start of the declaration, in its own module's text.
    pub place: Span,
}

/// A use of a variable or function that some prolog must declare.
pub(crate) struct Reference {
    pub name: Name,
    /// None for a variable.
    pub arity: Option<usize>,
    pub unit: UnitId,
    /// In its own module's text.
    pub span: Span,
    /// A local variable in scope there with a similar name.
    pub near_local: Option<Str>,
}

/// Everything read so far.
#[derive(Default)]
pub(crate) struct Program {
    pub units: Vec<Unit>,
    pub imports: VecDeque<Import>,
    pub globals: Vec<Declared<Global>>,
    pub functions: Vec<Declared<FunctionDecl>>,
    pub references: Vec<Reference>,
    pub var_names: Vec<Name>,
    pub context_item: ContextItemDecl,
    pub options: Vec<(Name, Str)>,
    pub has_updates: bool,
    /// The first static error that is not one of syntax.
    pub fault: Option<(UnitId, Error)>,
}

/// Reads and checks a query, with the modules that it imports.
pub fn parse(text: &str, options: &Options, library: &dyn Library) -> Result<Module> {
    let mut program = Program { units: vec![Unit::default()], ..Program::default() };
    let (body, settings) = Parser::new(text, &mut program, MAIN, options, library).main_module()?;
    loop {
        if let Some((unit, error)) = program.fault.take() {
            return Err(program.units[unit].place(error));
        }
        match program.imports.pop_front() {
            Some(import) => program.load(&import, options, library)?,
            None => return link::link(program, body, settings, options, library),
        }
    }
}

impl Unit {
    /// Makes an error in this module's text one that points into the main module's.
    pub(crate) fn place(&self, error: Error) -> Error {
        let (Some(source), Some(import)) = (&self.source, &self.import) else { return error };
        let (line, column) = locate(&source.text, error.span().map_or(0, |span| span.start));
        error
            .without_span()
            .within(format_args!("{}, line {line}, column {column}", source.uri))
            .at(import.clone())
    }
}

impl Program {
    pub(crate) fn unit(&self, id: UnitId) -> &Unit {
        &self.units[id]
    }

    pub(crate) fn unit_mut(&mut self, id: UnitId) -> &mut Unit {
        &mut self.units[id]
    }

    /// Records a reference, and gives its index.
    pub(crate) fn refer(&mut self, reference: Reference) -> u32 {
        self.references.push(reference);
        self.references.len() as u32 - 1
    }

    /// Reads those modules of an import that have not been read yet.
    fn load(&mut self, import: &Import, options: &Options, library: &dyn Library) -> Result<()> {
        let Import { by, span, namespace, at, base } = import;
        // A library that is being checked stands for itself, rather than its stored version.
        if *by != MAIN && self.units[MAIN].namespace.as_ref() == Some(namespace) {
            return Ok(());
        }
        let refuse = |program: &Self, code, cause: &str| {
            program.units[*by]
                .place(Error::new(code, format!("cannot import {namespace:?}: {cause}")).at(span.clone()))
        };
        let found = match &options.resolver {
            Some(resolver) => resolver.resolve(namespace, at, base.as_deref()),
            None => Err("this query has no access to modules".to_owned()),
        };
        let known = self.units.iter().any(|unit| unit.namespace.as_ref() == Some(namespace));
        let sources = match found {
            Ok(sources) if !sources.is_empty() => sources,
            _ if known && at.is_empty() => Vec::new(),
            Ok(_) => return Err(refuse(self, "XQST0059", "no module has that namespace")),
            Err(cause) => return Err(refuse(self, "XQST0059", &cause)),
        };
        for source in sources {
            let same = |unit: &Unit| unit.source.as_ref().is_some_and(|read| read.uri == source.uri);
            if self.units.iter().any(|unit| same(unit) && unit.namespace.as_ref() == Some(namespace)) {
                continue;
            }
            if self.units.len() > MAX_MODULES {
                return Err(refuse(self, "XPDY0130", &format!("a query has at most {MAX_MODULES} modules")));
            }
            let (unit, import) = (self.units.len(), self.units[*by].import.clone().or(Some(span.clone())));
            self.units.push(Unit { namespace: Some(namespace.clone()), import, ..Unit::default() });
            let outcome = Parser::new(&source.text, self, unit, options, library).library_module(&source.uri);
            self.units[unit].source = Some(source);
            outcome.map_err(|error| self.units[unit].place(error))?;
        }
        Ok(())
    }
}
