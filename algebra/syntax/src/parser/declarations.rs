//! The second part of a prolog: variables, functions, the context item and options.

use std::sync::Arc;

use axml_tree::Name;
use axml_xdm::{Occurrence, Result, SequenceType, ns};

use super::Parser;
use super::names::Unprefixed;
use crate::program::{Declared, MAIN};
use crate::{Expr, FunctionDecl, Global, Settings};

/// The namespace of unprefixed annotations and options.
const XQUERY: &str = "http://www.w3.org/2012/xquery";

/// Where users may declare neither functions nor annotations.
const RESERVED: [&str; 8] = [ns::XML, ns::XS, ns::XSI, ns::FN, ns::MATH, ns::MAP, ns::ARRAY, XQUERY];

/// The serialization parameters that an option can set.
const OUTPUT_PARAMETERS: [&str; 21] = [
    "allow-duplicate-names",
    "byte-order-mark",
    "cdata-section-elements",
    "doctype-public",
    "doctype-system",
    "encoding",
    "escape-uri-attributes",
    "html-version",
    "include-content-type",
    "indent",
    "item-separator",
    "json-node-output-method",
    "media-type",
    "method",
    "normalization-form",
    "omit-xml-declaration",
    "parameter-document",
    "standalone",
    "suppress-indentation",
    "undeclare-prefixes",
    "version",
];

/// The annotations that mean something here.
#[derive(Default)]
pub(super) struct Annotations {
    /// How many are `%public` or `%private`.
    pub visibilities: usize,
    private: bool,
    pub updating: bool,
}

impl Parser<'_> {
    pub(super) fn annotations(&mut self) -> Result<Annotations> {
        let mut found = Annotations::default();
        while self.eat("%") {
            let (start, name) = (self.pos, self.name(Unprefixed::In(XQUERY))?);
            match (name.uri(), name.local()) {
                (XQUERY, visibility @ ("public" | "private")) => {
                    found.visibilities += 1;
                    found.private |= visibility == "private";
                }
                (XQUERY, "updating") => found.updating = true,
                (XQUERY, "simple") => {}
                (uri, _) if RESERVED.contains(&uri) => {
                    self.fault(
                        "XQST0045",
                        format!("the annotation %{name} is in a reserved namespace"),
                        start,
                    );
                }
                _ => {}
            }
            if self.eat("(") {
                self.commas(Self::literal)?;
                self.expect(")")?;
            }
        }
        Ok(found)
    }

    /// Reads one declaration, if one of this part comes next.
    pub(super) fn declaration(
        &mut self,
        settings: &Arc<Settings>,
        has_context_item: &mut bool,
    ) -> Result<bool> {
        let start = self.pos;
        self.height = 0;
        let annotated =
            |pos| self.byte(pos) == b'%' || matches!(self.word_at(pos), "variable" | "function" | "updating");
        if self.after_words(&["declare"]).is_some_and(annotated) {
            self.expect_word("declare")?;
            let mut annotations = self.annotations()?;
            if self.eat_word("updating") {
                let after = self.annotations()?;
                annotations.visibilities += after.visibilities;
                annotations.private |= after.private;
                annotations.updating = true;
            }
            let variable = self.either("variable", "function")?;
            if annotations.visibilities > 1 {
                let code = if variable { "XQST0116" } else { "XQST0106" };
                self.fault(code, "only one of %public and %private may be given, once", start);
            }
            match variable {
                true => self.variable_declaration(&annotations, settings, start)?,
                false => self.function_declaration(&annotations, settings, start)?,
            }
        } else if self.eat_words(&["declare", "context", "item"]) {
            if std::mem::replace(has_context_item, true) {
                self.fault("XQST0099", "the context item is declared twice", start);
            }
            self.context_item_declaration(start)?;
        } else if self.eat_words(&["declare", "option"]) {
            self.option_declaration()?;
        } else {
            return Ok(false);
        }
        Ok(true)
    }

    /// Whether the declaration says `external`, and its value or default.
    fn initialiser(&mut self) -> Result<(bool, Option<Expr>)> {
        let external = self.eat_word("external");
        Ok((external, (!external || self.at(":=")).then(|| self.assigned()).transpose()?))
    }

    fn in_library(&self) -> bool {
        self.program.unit(self.unit).namespace.is_some()
    }

    fn check_exported(&mut self, name: &Name, start: usize) {
        if self.program.unit(self.unit).namespace.as_ref().is_some_and(|target| target != name.uri()) {
            self.fault("XQST0048", format!("`{name}` is not in the namespace of its module"), start);
        }
    }

    fn variable_declaration(
        &mut self,
        annotations: &Annotations,
        settings: &Arc<Settings>,
        start: usize,
    ) -> Result<()> {
        let name = self.var_name()?;
        let place = start..self.end;
        self.check_exported(&name, start);
        if annotations.updating {
            self.fault("XUST0032", "a variable cannot be updating", start);
        }
        let ty = self.type_declaration()?;
        let (external, value) = self.initialiser()?;
        let value = Global { name, ty, external, value, settings: settings.clone(), span: self.span(start) };
        self.program.globals.push(Declared { value, unit: self.unit, private: annotations.private, place });
        Ok(())
    }

    fn function_declaration(
        &mut self,
        annotations: &Annotations,
        settings: &Arc<Settings>,
        start: usize,
    ) -> Result<()> {
        let name = self.function_name()?;
        let place = start..self.end;
        if name.uri().is_empty() {
            self.fault("XQST0060", format!("the function `{name}` is in no namespace"), start);
        } else if RESERVED.contains(&name.uri()) {
            let error =
                axml_xdm::Error::new("XQST0045", format!("the function `{name}` is in a reserved namespace"));
            self.defer(error.with_hint(format!("name it `local:{}`", name.local())), start);
        }
        self.check_exported(&name, start);
        let lambda = self.lambda(|parser| {
            if !parser.eat_word("external") {
                return parser.enclosed();
            }
            parser.fault("XPST0017", format!("there is no external function `{name}`"), start);
            Ok(Expr::empty(parser.span(start)))
        })?;
        let updating = annotations.updating;
        if updating && lambda.result.is_some() {
            self.fault("XUST0028", "an updating function has no result type", start);
        }
        if self.library.contains(&name, lambda.params.len()) {
            self.fault("XQST0034", format!("`{name}` is a built-in function"), start);
        }
        self.program.has_updates |= updating;
        let (settings, span) = (settings.clone(), self.span(start));
        let value = FunctionDecl { name, lambda, updating, visible: true, settings, span };
        self.program.functions.push(Declared { value, unit: self.unit, private: annotations.private, place });
        Ok(())
    }

    fn context_item_declaration(&mut self, start: usize) -> Result<()> {
        if self.eat_word("as") {
            let ty = SequenceType::new(self.item_type()?, Occurrence::One);
            self.program.context_item.types.push(ty);
        }
        let (external, value) = self.initialiser()?;
        if !self.in_library() {
            (self.program.context_item.fixed, self.program.context_item.value) = (!external, value);
        } else if value.is_some() {
            self.fault("XQST0113", "a library module cannot give the context item a value", start);
        }
        Ok(())
    }

    fn option_declaration(&mut self) -> Result<()> {
        let (start, name, value) = (self.pos, self.name(Unprefixed::In(XQUERY))?, self.string()?);
        if name.uri() == ns::OUTPUT {
            if self.in_library() {
                self.fault("XQST0108", "a library module cannot set serialization parameters", start);
            } else if !OUTPUT_PARAMETERS.contains(&name.local()) {
                self.fault(
                    "XQST0109",
                    format!("`{name}` is not a serialization parameter that can be set"),
                    start,
                );
            } else if self.program.options.iter().any(|(earlier, _)| *earlier == name) {
                self.fault("XQST0110", format!("`{name}` is set twice"), start);
            } else if name.local() == "parameter-document" {
                self.fault(
                    "XQST0119",
                    "parameter documents are not supported: declare each parameter",
                    start,
                );
            }
        }
        if self.unit == MAIN {
            self.program.options.push((name, value));
        }
        Ok(())
    }
}
