//! The outline of a module: version, module declaration, imports and the order of the prolog.

use std::sync::Arc;

use axml_xdm::{Error, Result, Str};

use super::setters::Setters;
use super::{Parser, initial_context};
use crate::Settings;
use crate::program::Import;

impl Parser<'_> {
    pub(super) fn version_declaration(&mut self) -> Result<()> {
        if !self.at_words(&["xquery", "version"]) && !self.at_words(&["xquery", "encoding"]) {
            return Ok(());
        }
        self.expect_word("xquery")?;
        if self.eat_word("version") {
            let (start, version) = (self.pos, self.string()?);
            if !matches!(version.as_str(), "1.0" | "3.0" | "3.1") {
                let message = format!("XQuery version {version:?} is not supported: use 3.1");
                return Err(Error::new("XQST0031", message).at(start..self.end));
            }
        }
        if self.eat_word("encoding") {
            let (start, name) = (self.pos, self.string()?);
            let allowed = |c: char| c.is_ascii_alphanumeric() || "._-".contains(c);
            if !name.starts_with(|c: char| c.is_ascii_alphabetic()) || !name.chars().all(allowed) {
                self.fault("XQST0087", "this is not the name of an encoding", start);
            }
        }
        self.expect(";")
    }

    pub(super) fn module_declaration(&mut self) -> Result<()> {
        let start = self.pos;
        if !self.eat_words(&["module", "namespace"]) {
            return Err(self.expected("`module namespace`").with_code("XQST0059"));
        }
        let prefix = self.ncname()?;
        self.expect("=")?;
        let uri = self.target_namespace()?;
        let wanted = self.program.unit_mut(self.unit).namespace.get_or_insert_with(|| uri.clone()).clone();
        if uri != wanted {
            self.fault("XQST0059", format!("the module's namespace is {uri:?}, not {wanted:?}"), start);
        }
        self.declare_prefix(prefix, uri, start);
        self.expect(";")
    }

    fn target_namespace(&mut self) -> Result<Str> {
        let (start, uri) = (self.pos, self.uri_literal()?);
        if uri.is_empty() {
            self.fault("XQST0088", "a module's namespace cannot be empty", start);
        }
        Ok(uri)
    }

    /// Reads the prolog, and gives the settings of the code after it. A printed fragment may have
    /// several prologs, one for each module that it has code from, parted by `declare axml:next;`.
    pub(super) fn prolog(&mut self) -> Result<Arc<Settings>> {
        loop {
            let mut setters = Setters::default();
            while self.import()? || self.setter(&mut setters)? {
                self.expect(";")?;
            }
            let settings = self.settle(setters);
            let first = self.program.functions.len();
            let mut has_context_item = false;
            while self.declaration(&settings, &mut has_context_item)? {
                self.expect(";")?;
            }
            let start = self.pos;
            if self.import()? || self.setter(&mut Setters::default())? {
                let message = "this must come before the declarations of variables, functions and options";
                return Err(self.syntax_error_from(start, message));
            }
            let next =
                self.after_words(&["declare"]).filter(|&pos| self.text[pos..].starts_with("axml:next;"));
            let Some(next) = next.filter(|_| self.options.fragment) else { return Ok(settings) };
            self.advance(next + "axml:next;".len() - self.pos);
            for function in &mut self.program.functions[first..] {
                function.value.visible = !function.private;
            }
            self.program.unit_mut(self.unit).prefixes.clear();
            (self.statics, self.defaults) = initial_context();
        }
    }

    /// Binds a prefix for the whole module.
    pub(super) fn declare_prefix(&mut self, prefix: &str, uri: Str, start: usize) {
        self.check_binding(prefix, &uri, start);
        if !self.program.unit_mut(self.unit).prefixes.insert(prefix.into()) {
            self.fault("XQST0033", format!("the prefix `{prefix}` is declared twice"), start);
        }
        self.bind_prefix(prefix.into(), uri);
    }

    /// Reads an import, if one comes next. The module is read after the one that imports it.
    fn import(&mut self) -> Result<bool> {
        let start = self.pos;
        let schema = self.eat_words(&["import", "schema"]);
        if schema {
            self.fault("XQST0009", "importing schemas is not supported", start);
            self.eat_words(&["default", "element", "namespace"]);
        } else if !self.eat_words(&["import", "module"]) {
            return Ok(false);
        }
        let prefix = self.eat_word("namespace").then(|| self.ncname()).transpose()?;
        if prefix.is_some() {
            self.expect("=")?;
        }
        let namespace = self.target_namespace()?;
        let at = if self.eat_word("at") { self.commas(Self::uri_literal)? } else { Vec::new() };
        if let Some(prefix) = prefix {
            self.declare_prefix(prefix, namespace.clone(), start);
        }
        if !self.program.unit_mut(self.unit).imports.insert(namespace.clone()) {
            self.fault("XQST0047", format!("{namespace:?} is imported twice"), start);
        }
        let base = self.statics.base_uri.clone();
        self.program.imports.push_back(Import { by: self.unit, span: start..self.end, namespace, at, base });
        Ok(true)
    }
}
