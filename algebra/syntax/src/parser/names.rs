//! Names, and the prefixes that expand them.

use axml_tree::Name;
use axml_xdm::{Error, Result, Str, lexical, ns};

use super::Parser;
use super::scan::leading_name;
use crate::{NamePattern, suggest};

/// A name as written.
#[derive(Clone)]
pub(super) struct Written<'a> {
    pub prefix: &'a str,
    /// What `Q{...}` gives.
    pub uri: Option<Str>,
    pub local: &'a str,
    pub start: usize,
}

impl Written<'_> {
    pub(super) fn is_bare(&self) -> bool {
        self.prefix.is_empty() && self.uri.is_none()
    }
}

/// The namespace of a name that is written without one.
#[derive(Clone, Copy)]
pub(super) enum Unprefixed {
    Element,
    Function,
    In(&'static str),
}

/// For variables and attributes.
pub(super) const NO_NAMESPACE: Unprefixed = Unprefixed::In("");

impl<'a> Parser<'a> {
    pub(super) fn ncname_raw(&mut self) -> Result<&'a str> {
        let name = leading_name(self.rest());
        if name.is_empty() {
            return Err(self.expected("a name"));
        }
        self.advance_raw(name.len());
        Ok(name)
    }

    pub(super) fn ncname(&mut self) -> Result<&'a str> {
        self.ncname_raw().inspect(|_| self.advance(0))
    }

    pub(super) fn qname_raw(&mut self) -> Result<Written<'a>> {
        let start = self.pos;
        let first = self.ncname_raw()?;
        if self.peek() != b':' || leading_name(&self.rest()[1..]).is_empty() {
            return Ok(Written { prefix: "", uri: None, local: first, start });
        }
        self.advance_raw(1);
        Ok(Written { prefix: first, uri: None, local: self.ncname_raw()?, start })
    }

    fn braced_uri_raw(&mut self) -> Result<Str> {
        let start = self.pos;
        let mut uri = String::new();
        self.advance_raw(2);
        loop {
            uri.push_str(self.run_raw(|byte| matches!(byte, b'{' | b'}' | b'&')));
            match self.peek() {
                b'&' => uri.push(self.reference()?),
                b'}' => break,
                _ => return Err(self.unclosed("}", start)),
            }
        }
        self.advance_raw(1);
        let uri = Str::from(&*lexical::collapse(&uri));
        if uri == ns::XMLNS {
            self.fault("XQST0070", "no name can be in the namespace of `xmlns`", start);
        }
        Ok(uri)
    }

    pub(super) fn eqname_raw(&mut self) -> Result<Written<'a>> {
        if !self.at("Q{") {
            return self.qname_raw();
        }
        let start = self.pos;
        let uri = Some(self.braced_uri_raw()?);
        Ok(Written { prefix: "", uri, local: self.ncname_raw()?, start })
    }

    pub(super) fn eqname(&mut self) -> Result<Written<'a>> {
        self.eqname_raw().inspect(|_| self.advance(0))
    }

    /// Where the token after the name at `pos` starts, if there is a name.
    pub(super) fn after_name(&self, pos: usize) -> Option<usize> {
        let text = &self.text[pos..];
        let local = match text.strip_prefix("Q{") {
            Some(braced) => braced.split_once('}')?.1,
            None => {
                let after = &text[leading_name(text).len()..];
                let prefixed = after.strip_prefix(':').filter(|_| after.len() < text.len());
                prefixed.filter(|local| !leading_name(local).is_empty()).unwrap_or(text)
            }
        };
        let len = leading_name(local).len();
        (len > 0).then(|| self.token_after(self.text.len() - local.len() + len))
    }

    /// Reads a name and expands it.
    pub(super) fn name(&mut self, unprefixed: Unprefixed) -> Result<Name> {
        let written = self.eqname()?;
        Ok(self.expand(&written, unprefixed))
    }

    pub(super) fn expand(&mut self, written: &Written, unprefixed: Unprefixed) -> Name {
        let uri = match (&written.uri, written.prefix, unprefixed) {
            (Some(uri), ..) => uri,
            (_, "", Unprefixed::Element) => &self.statics.default_element_namespace,
            (_, "", Unprefixed::Function) => &self.defaults.function_namespace,
            (_, "", Unprefixed::In(uri)) => return Name::new("", uri, written.local),
            (_, prefix, _) => &self.prefix_uri(prefix, written.start),
        };
        Name::new(written.prefix, uri, written.local)
    }

    fn prefix_uri(&mut self, prefix: &str, start: usize) -> Str {
        if let Some(uri) = self.statics.namespace(prefix) {
            return uri.into();
        }
        if self.program.fault.is_none() {
            let bound = self.statics.namespaces.iter().map(|(bound, _)| bound.as_str());
            let hint = match suggest(prefix, bound) {
                Some(near) => format!("did you mean `{near}`?"),
                None => format!("begin the query with `declare namespace {prefix} = \"...\";`"),
            };
            let error = Error::new("XPST0081", format!("the prefix `{prefix}` is not declared"));
            self.defer(error.at(start..start + prefix.len()).with_hint(hint), start);
        }
        Str::new()
    }

    /// Binds a prefix; the empty one is the default element namespace.
    pub(super) fn bind_prefix(&mut self, prefix: Str, uri: Str) {
        match prefix.is_empty() {
            true => self.statics.default_element_namespace = uri,
            false => self.statics.namespaces.push((prefix, uri)),
        }
    }

    /// Refuses a binding that involves the prefix or the namespace of `xml` or `xmlns`.
    pub(super) fn check_binding(&mut self, prefix: &str, uri: &str, start: usize) {
        if matches!(prefix, "xml" | "xmlns") || uri == ns::XML || uri == ns::XMLNS {
            self.fault("XQST0070", "the prefixes `xml` and `xmlns` and their namespaces are fixed", start);
        }
    }

    /// A name or a wildcard, with the prefix as written.
    pub(super) fn name_test(&mut self, unprefixed: Unprefixed) -> Result<(&'a str, NamePattern)> {
        let start = self.pos;
        let prefix = leading_name(self.rest());
        let (uri, local) = if self.eat_raw("*") {
            let named = self.peek() == b':' && !leading_name(&self.rest()[1..]).is_empty();
            (None, if named && self.eat_raw(":") { Some(self.ncname_raw()?.into()) } else { None })
        } else if self.at("Q{") {
            let uri = self.braced_uri_raw()?;
            (Some(uri), if self.eat_raw("*") { None } else { Some(self.ncname_raw()?.into()) })
        } else if !prefix.is_empty() && self.rest()[prefix.len()..].starts_with(":*") {
            self.advance_raw(prefix.len() + 2);
            (Some(self.prefix_uri(prefix, start)), None)
        } else {
            let written = self.eqname()?;
            let name = self.expand(&written, unprefixed);
            return Ok((
                written.prefix,
                NamePattern { uri: Some(name.uri().into()), local: Some(written.local.into()) },
            ));
        };
        self.advance(0);
        Ok(("", NamePattern { uri, local }))
    }
}
