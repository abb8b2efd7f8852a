//! The XML, XHTML and HTML output methods.

use std::borrow::Cow;

use axml_tree::{ANY, Document, Kind, Name, NameRef, NodeId};
use axml_xdm::{Error, Result, recurse};
use foldhash::HashSet;

use super::charset::Charset;
use super::escape::{Place, escape, escape_uri, new_line};
use super::scope::Scope;
use super::serialize::Piece;
use super::{Method, Parameters, html};

/// How the text inside an element is written.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Text {
    Escaped,
    CData,
    /// Inside HTML's `script` and `style`.
    Raw,
}

pub(super) struct Markup<'a> {
    out: &'a mut String,
    method: Method,
    parameters: &'a Parameters,
    html5: bool,
    scope: Scope,
    /// Whether the first element, which a DOCTYPE names, is still to come.
    before_root: bool,
}

impl<'a> Markup<'a> {
    pub fn new(out: &'a mut String, method: Method, parameters: &'a Parameters) -> Self {
        let version = parameters.version.as_deref().filter(|_| method == Method::Html);
        let html5 = match parameters.html_version.or_else(|| version?.parse().ok()) {
            Some(version) => version >= 5.0 && method != Method::Xml,
            None => method == Method::Html,
        };
        Markup { out, method, parameters, html5, scope: Scope::default(), before_root: true }
    }

    pub fn document(&mut self, pieces: &[Piece]) -> Result<()> {
        let parameters = self.parameters;
        let mut children = Vec::new();
        for piece in pieces {
            axml_xdm::hold(children.len())?;
            match piece {
                Piece::Text(text) => children.push(Err(text)),
                Piece::Node(node) if node.doc.kind(node.id) == Kind::Document => {
                    children.extend(node.doc.children(node.id, &ANY).map(|id| Ok((&node.doc, id))));
                }
                Piece::Node(node) => children.push(Ok((&node.doc, node.id))),
            }
        }
        let kinds = || children.iter().map(|child| child.map_or(Kind::Text, |(doc, id)| doc.kind(id)));
        let has_text = kinds().any(|kind| kind == Kind::Text);
        if self.method != Method::Html {
            self.declaration(!has_text && kinds().filter(|&kind| kind == Kind::Element).count() <= 1)?;
        }
        for (index, child) in children.into_iter().enumerate() {
            super::room::check(self.out.len())?;
            if parameters.indent && !has_text && index > 0 {
                self.out.push('\n');
            }
            match child {
                Ok((doc, id)) if doc.kind(id) == Kind::Element && self.is_plain() => {
                    self.out.push_str(&doc.node(id).to_xml());
                }
                Ok((doc, id)) => self.node(doc, id, 0, parameters.indent, Text::Escaped)?,
                Err(text) => self.text(text, Text::Escaped)?,
            }
        }
        Ok(())
    }

    /// Whether no parameter changes an element, so that the tree's own writer can write it.
    fn is_plain(&self) -> bool {
        let Parameters { indent, cdata_section_elements, character_map, doctype_system, .. } =
            self.parameters;
        let unchanged =
            self.parameters.charset == Charset::Utf8 && self.parameters.normalization_form.is_none();
        let unadorned = !indent && cdata_section_elements.is_empty() && doctype_system.is_none();
        self.method == Method::Xml && unchanged && unadorned && character_map.is_empty()
    }

    fn declaration(&mut self, is_document: bool) -> Result<()> {
        let Parameters { xml_declaration, standalone, doctype_system, encoding, .. } = self.parameters;
        let version = self.parameters.version.as_deref().unwrap_or("1.0");
        let fail = |code, cause: &str| Err(Error::new(code, cause));
        if !matches!(version, "1.0" | "1.1") {
            return fail("SESU0013", &format!("XML {version} is not supported"));
        } else if !xml_declaration && (standalone.is_some() || version != "1.0" && doctype_system.is_some()) {
            return fail(
                "SEPM0009",
                "these parameters need the XML declaration: set omit-xml-declaration to no",
            );
        } else if !is_document && (standalone.is_some() || doctype_system.is_some()) {
            return fail(
                "SEPM0004",
                "standalone and doctype-system need one root element and no text beside it",
            );
        } else if self.parameters.undeclare_prefixes && version == "1.0" {
            return fail("SEPM0010", "XML 1.0 cannot undeclare prefixes");
        }
        if *xml_declaration {
            let encoding = encoding.as_deref().unwrap_or("UTF-8");
            self.out.extend(["<?xml version=\"", version, "\" encoding=\"", encoding, "\""]);
            self.out
                .extend(standalone.map(|yes| if yes { " standalone=\"yes\"" } else { " standalone=\"no\"" }));
            self.out.push_str(if self.parameters.indent { "?>\n" } else { "?>" });
        }
        Ok(())
    }

    fn doctype(&mut self, root: &str, html_name: Option<&str>) {
        let Parameters { doctype_public, doctype_system, .. } = self.parameters;
        let is_html = self.method == Method::Html;
        let public = doctype_public.as_ref().filter(|_| is_html || doctype_system.is_some());
        if public.is_none() && doctype_system.is_none() && !(self.html5 && html_name == Some("html")) {
            return;
        }
        self.out.extend(["<!DOCTYPE ", if is_html { "html" } else { root }]);
        self.out.extend(public.map(|_| " PUBLIC").or(doctype_system.as_ref().map(|_| " SYSTEM")));
        for literal in public.into_iter().chain(doctype_system) {
            let quote = if literal.contains('"') { "'" } else { "\"" };
            self.out.extend([" ", quote, literal, quote]);
        }
        self.out.push_str(if self.parameters.indent { ">\n" } else { ">" });
    }

    fn node(&mut self, doc: &Document, id: NodeId, depth: usize, indent: bool, text: Text) -> Result<()> {
        super::room::check(self.out.len())?;
        match doc.kind(id) {
            Kind::Element => return recurse(|| self.element(doc, id, depth, indent)),
            Kind::Comment => self.out.extend(["<!--", doc.value(id), "-->"]),
            Kind::Pi => {
                let (data, is_html) = (doc.value(id), self.method == Method::Html);
                if is_html && data.contains('>') {
                    return Err(Error::new("SERE0015", "in HTML a processing instruction cannot hold '>'"));
                }
                let (space, end) = (if data.is_empty() { "" } else { " " }, if is_html { ">" } else { "?>" });
                self.out.extend(["<?", doc.local_name(id), space, data, end]);
            }
            _ => self.text(doc.value(id), text)?,
        }
        Ok(())
    }

    /// The element's name in lower case, if this method takes it for one of HTML's.
    #[inline]
    fn html_name(&self, name: NameRef<'_>) -> Option<String> {
        let (is_bare, is_xhtml) = (name.uri().is_empty(), name.uri() == html::XHTML);
        let recognised = match self.method {
            Method::Html => is_bare || is_xhtml && self.html5,
            Method::Xhtml => is_xhtml || is_bare && self.html5,
            _ => false,
        };
        recognised.then(|| name.local().to_ascii_lowercase())
    }

    fn element(&mut self, doc: &Document, id: NodeId, depth: usize, mut indent: bool) -> Result<()> {
        let name = doc.name_ref(id);
        let html_name = self.html_name(name);
        let (html_name, is_html) = (html_name.as_deref(), html_name.is_some() && self.method == Method::Html);
        let (prefix, written) = match self.html5 && html::UNPREFIXED.contains(&name.uri()) {
            true => ("", name.local()),
            false => (name.prefix(), name.lexical()),
        };
        if std::mem::take(&mut self.before_root) {
            self.doctype(written, html_name);
        }
        let outer = self.scope.mark();
        self.out.push('<');
        self.out.push_str(written);
        self.namespaces(doc, id, depth == 0, (prefix, name.uri()));
        indent &= self.attributes(doc, id, html_name)?;

        let adds_meta = html_name == Some("head") && !self.parameters.omit_content_type;
        let is_void = html_name.is_some_and(|name| html::is_void(name, self.html5));
        if !adds_meta && doc.children(id, &ANY).next().is_none() && (is_void || html_name.is_none()) {
            self.out.push_str(if is_void { self.void_end() } else { "/>" });
            self.scope.restore(outer);
            return Ok(());
        }
        self.out.push('>');
        indent = indent && self.may_indent(doc, id, name, html_name);
        let text = match html_name {
            Some("script" | "style") if is_html => Text::Raw,
            _ if !is_html && is_among(name, &self.parameters.cdata_section_elements) => Text::CData,
            _ => Text::Escaped,
        };
        if adds_meta {
            self.line(indent, depth + 1);
            self.content_type(prefix);
        }
        for child in doc.children(id, &ANY) {
            if !(indent && doc.kind(child) == Kind::Text || adds_meta && is_content_type(doc, child)) {
                self.line(indent, depth + 1);
                self.node(doc, child, depth + 1, indent, text)?;
            }
        }
        if !(is_void && is_html) {
            self.line(indent, depth);
            self.out.push_str("</");
            self.out.push_str(written);
            self.out.push('>');
        }
        self.scope.restore(outer);
        Ok(())
    }

    fn void_end(&self) -> &'static str {
        if self.method == Method::Html { ">" } else { " />" }
    }

    fn line(&mut self, indent: bool, depth: usize) {
        if indent {
            new_line(depth, self.out);
        }
    }

    /// Whether the element holds markup, and no text or inline element that new white space would change.
    fn may_indent(&self, doc: &Document, id: NodeId, name: NameRef<'_>, html_name: Option<&str>) -> bool {
        let suppressed = is_among(name, &self.parameters.suppress_indentation);
        if suppressed || html_name.is_some_and(|name| html::is_formatted(name) || html::is_inline(name)) {
            return false;
        }
        let is_inline = |child| self.html_name(doc.name_ref(child)).is_some_and(|n| html::is_inline(&n));
        let mut has_markup = html_name == Some("head");
        for child in doc.children(id, &ANY) {
            match doc.kind(child) {
                Kind::Text if doc.value(child).trim_ascii().is_empty() => {}
                Kind::Text => return false,
                Kind::Element if self.method != Method::Xml && is_inline(child) => return false,
                _ => has_markup = true,
            }
        }
        has_markup
    }

    fn content_type(&mut self, prefix: &str) {
        let Parameters { media_type, encoding, .. } = self.parameters;
        let (media_type, encoding) =
            (media_type.as_deref().unwrap_or("text/html"), encoding.as_deref().unwrap_or("UTF-8"));
        let colon = if prefix.is_empty() { "" } else { ":" };
        self.out.extend(["<", prefix, colon, "meta http-equiv=\"Content-Type\" content"]);
        self.attribute_value(&format!("{media_type}; charset={encoding}"), false);
        self.out.push_str(self.void_end());
    }

    fn namespaces(
        &mut self,
        doc: &Document,
        id: NodeId,
        outermost: bool,
        (own_prefix, own_uri): (&str, &str),
    ) {
        self.declare(own_prefix, own_uri);
        let mut declare = |prefix: &str, uri: &str| {
            let dropped = self.html5 && !prefix.is_empty() && html::UNPREFIXED.contains(&uri);
            if prefix != own_prefix && !dropped && (prefix.is_empty() || !uri.is_empty()) {
                self.declare(prefix, uri);
            }
        };
        if outermost {
            doc.in_scope_namespaces(id).into_iter().for_each(|(prefix, uri)| declare(prefix, uri));
        } else if doc.has_namespaces() {
            doc.declared_namespaces(id).for_each(|(prefix, uri)| declare(prefix, uri));
        }
    }

    /// Writes a namespace declaration, unless it is in force.
    #[inline]
    fn declare(&mut self, prefix: &str, uri: &str) {
        if !self.scope.binds(prefix, uri) && prefix != "xml" {
            self.scope.bind(prefix, uri);
            self.out.extend([if prefix.is_empty() { " xmlns" } else { " xmlns:" }, prefix]);
            self.out.push_str("=\"");
            escape(uri, self.out, self.parameters.charset, Place::Attribute);
            self.out.push('"');
        }
    }

    /// Writes the attributes, and tells whether they allow indentation.
    fn attributes(&mut self, doc: &Document, id: NodeId, html_name: Option<&str>) -> Result<bool> {
        let mut indent = true;
        for attribute in doc.attributes(id, &ANY) {
            let name = doc.name_ref(attribute);
            let mut value = Cow::Borrowed(doc.value(attribute));
            indent &= name.lexical() != "xml:space" || value != "preserve";
            if !name.prefix().is_empty() {
                self.declare(name.prefix(), name.uri());
            }
            self.out.push(' ');
            self.out.push_str(name.lexical());
            if let Some(element) = html_name.filter(|_| name.uri().is_empty()) {
                let local = name.local().to_ascii_lowercase();
                if self.method == Method::Html
                    && value.eq_ignore_ascii_case(&local)
                    && html::is_boolean(&local)
                {
                    continue;
                } else if !self.parameters.keep_uri_attributes && html::is_uri(element, &local) {
                    value = escape_uri(&value).into();
                }
            }
            self.check_html4(&value)?;
            self.attribute_value(&value, html_name.is_some() && self.method == Method::Html);
        }
        Ok(indent)
    }

    /// Writes `="value"`.
    pub fn attribute_value(&mut self, value: &str, is_html: bool) {
        let (charset, place) =
            (self.parameters.charset, if is_html { Place::HtmlAttribute } else { Place::Attribute });
        self.out.push_str("=\"");
        self.parameters.expand(value, self.out, |text, out| escape(text, out, charset, place));
        self.out.push('"');
    }

    fn check_html4(&self, text: &str) -> Result<()> {
        if self.method == Method::Html && !self.html5 && text.contains(|c| ('\x7F'..='\u{9F}').contains(&c)) {
            return Err(Error::new("SERE0014", "HTML 4 has no control characters"));
        }
        Ok(())
    }

    fn text(&mut self, text: &str, kind: Text) -> Result<()> {
        self.check_html4(text)?;
        let charset = self.parameters.charset;
        match kind {
            Text::Escaped => {
                self.parameters.expand(text, self.out, |text, out| escape(text, out, charset, Place::Text))
            }
            Text::Raw => self.parameters.expand(text, self.out, |text, out| out.push_str(text)),
            Text::CData => {
                let needs_reference = |c| c == '\r' || !charset.holds(c);
                for run in self.parameters.normalized(text).split_inclusive(needs_reference) {
                    let inside = run.strip_suffix(needs_reference).unwrap_or(run);
                    if !inside.is_empty() {
                        self.out.extend(["<![CDATA[", &inside.replace("]]>", "]]]]><![CDATA[>"), "]]>"]);
                    }
                    escape(&run[inside.len()..], self.out, charset, Place::Text);
                }
            }
        }
        Ok(())
    }
}

fn is_among(name: NameRef<'_>, names: &HashSet<Name>) -> bool {
    !names.is_empty() && names.contains(&name.to_name())
}

fn is_content_type(doc: &Document, id: NodeId) -> bool {
    let says_so = |attribute| {
        doc.local_name(attribute).eq_ignore_ascii_case("http-equiv")
            && doc.value(attribute).trim_ascii().eq_ignore_ascii_case("content-type")
    };
    doc.local_name(id).eq_ignore_ascii_case("meta") && doc.attributes(id, &ANY).any(says_so)
}
