//! Direct constructors: XML written in the query.

use axml_xdm::{Result, Str, lexical, ns};
use foldhash::HashSet;

use super::Parser;
use super::literals::push_lines;
use super::names::{NO_NAMESPACE, Unprefixed, Written};
use super::scan::is_space;
use crate::{Element, Expr, ExprKind, NodeName, Span};

/// The attributes of a start tag.
#[derive(Default)]
struct Tag<'a> {
    attributes: Vec<(Written<'a>, Vec<Expr>, Span)>,
    namespaces: Vec<(Str, Str)>,
    /// A namespace is declared after an expression that it applies to.
    late: bool,
}

impl<'a> Parser<'a> {
    pub(super) fn direct_raw(&mut self) -> Result<Expr> {
        let start = self.pos;
        let kind = if self.eat_raw("<!--") {
            let text = self.until_raw("--", start)?;
            if !self.eat_raw(">") {
                return Err(self.syntax_error_from(self.pos - 2, "a comment cannot contain `--`"));
            }
            ExprKind::Comment(self.text_literal(text, start))
        } else if self.eat_raw("<?") {
            let target = self.ncname_raw()?;
            if target.eq_ignore_ascii_case("xml") {
                return Err(self.syntax_error_from(start, "a processing instruction cannot be named `xml`"));
            }
            if !self.space_raw() && !self.at("?>") {
                return Err(self.expected("a space or `?>`"));
            }
            let data = self.until_raw("?>", start)?;
            ExprKind::Pi(self.text_literal(target, start), self.text_literal(data, start))
        } else {
            self.nested(Self::element_raw)?
        };
        Ok(self.node(kind, start))
    }

    fn text_literal(&self, text: &str, start: usize) -> Box<Expr> {
        let mut value = String::new();
        push_lines(&mut value, text);
        Expr::string(value, self.span(start)).into()
    }

    fn element_raw(&mut self) -> Result<ExprKind> {
        let start = self.pos;
        self.expect_raw("<")?;
        let written = self.qname_raw()?;
        let outer = (self.statics.namespaces.len(), self.statics.default_element_namespace.clone());
        let Tag { attributes, namespaces, .. } = self.start_tag(start)?;
        let name = NodeName::Fixed(self.expand(&written, Unprefixed::Element));
        let mut content = Vec::new();
        let mut seen = HashSet::default();
        for (written, parts, span) in attributes {
            let name = self.expand(&written, NO_NAMESPACE);
            if !seen.insert(name.clone()) {
                self.fault("XQST0040", format!("the attribute `{name}` is given twice"), written.start);
            }
            content.push(Expr::new(ExprKind::Attribute(NodeName::Fixed(name), parts), span));
        }
        if !self.eat_raw("/>") {
            self.expect_raw(">")?;
            self.content_raw(&mut content, &written)?;
        }
        self.statics.namespaces.truncate(outer.0);
        self.statics.default_element_namespace = outer.1;
        Ok(ExprKind::Element(Element { name, namespaces, direct: true, nested: false, content }.into()))
    }

    /// Reads the attributes, and brings the tag's namespaces into scope. A namespace applies to the
    /// expressions before it too, so such a tag is read again; remembering its namespaces keeps
    /// nested ones from being read an exponential number of times.
    fn start_tag(&mut self, start: usize) -> Result<Tag<'a>> {
        let (from, faulty) = (self.pos, self.program.fault.is_some());
        if let Some(known) = self.late_namespaces.get(&start).cloned() {
            known.into_iter().for_each(|(prefix, uri)| self.bind_prefix(prefix, uri));
            return self.attributes_raw();
        }
        let tag = self.attributes_raw()?;
        if !tag.late {
            return Ok(tag);
        }
        self.late_namespaces.insert(start, tag.namespaces);
        self.program.fault.take_if(|_| !faulty);
        self.pos = from;
        self.attributes_raw()
    }

    fn attributes_raw(&mut self) -> Result<Tag<'a>> {
        let mut tag = Tag::default();
        let mut prefixes = HashSet::default();
        let mut any_expression = false;
        while self.space_raw() && !matches!(self.peek(), b'/' | b'>') {
            let name = self.qname_raw()?;
            self.space_raw();
            self.expect_raw("=")?;
            self.space_raw();
            let (parts, computed) = self.attribute_value_raw()?;
            let prefix = match (name.prefix, name.local) {
                ("xmlns", prefix) => prefix,
                ("", "xmlns") => "",
                _ => {
                    any_expression |= computed;
                    let span = self.span(name.start);
                    tag.attributes.push((name, parts, span));
                    continue;
                }
            };
            let uri =
                Str::from(&*lexical::collapse(parts.first().and_then(Expr::as_string).unwrap_or_default()));
            if computed {
                self.fault("XQST0022", "a namespace declaration must be a literal URI", name.start);
            } else if !prefixes.insert(prefix) {
                self.fault("XQST0071", "the tag declares this prefix twice", name.start);
            } else if (prefix, uri.as_str()) != ("xml", ns::XML) {
                self.check_binding(prefix, &uri, name.start);
                if uri.is_empty() && !prefix.is_empty() {
                    self.fault("XQST0085", "a prefix cannot be undeclared in XML 1.0", name.start);
                }
                tag.late |= any_expression;
                tag.namespaces.push((prefix.into(), uri.clone()));
                self.bind_prefix(prefix.into(), uri);
            }
        }
        Ok(tag)
    }

    /// The parts of the value, and whether any is an enclosed expression.
    fn attribute_value_raw(&mut self) -> Result<(Vec<Expr>, bool)> {
        if !self.at_string() {
            return Err(self.expected("a quoted value"));
        }
        let (start, quote) = (self.pos, self.peek());
        let (mut parts, mut text, mut computed) = (Vec::new(), String::new(), false);
        self.advance_raw(1);
        loop {
            let run = self.run_raw(|byte| byte == quote || matches!(byte, b'{' | b'}' | b'<' | b'&'));
            text.push_str(&run.replace("\r\n", " ").replace(['\t', '\n', '\r'], " "));
            match self.peek() {
                0 => return Err(self.unclosed(&self.text[start..=start], start)),
                b'<' => return Err(self.syntax_error("in an attribute, `<` is written `&lt;`")),
                _ if self.escape_raw(&mut text)? => {}
                b'{' => {
                    self.flush_text(&mut text, &mut parts, start);
                    parts.push(self.enclosed_raw()?);
                    computed = true;
                }
                _ => break,
            }
        }
        self.advance_raw(1);
        self.flush_text(&mut text, &mut parts, start);
        Ok((parts, computed))
    }

    /// Reads a reference or a doubled delimiter, if one comes next.
    fn escape_raw(&mut self, text: &mut String) -> Result<bool> {
        match self.peek() {
            b'&' => text.push(self.reference()?),
            byte if byte == self.byte(self.pos + 1) => {
                text.push(byte.into());
                self.advance_raw(2);
            }
            b'}' => return Err(self.syntax_error("a literal `}` is written `}}`")),
            _ => return Ok(false),
        }
        Ok(true)
    }

    /// The content and the end tag.
    fn content_raw(&mut self, parts: &mut Vec<Expr>, open: &Written) -> Result<()> {
        let lexical = |name: &Written| match name.prefix {
            "" => name.local.to_owned(),
            prefix => format!("{prefix}:{}", name.local),
        };
        let mut text = String::new();
        let (mut start, mut significant) = (self.pos, self.defaults.preserve_space);
        loop {
            let run = self.run_raw(|byte| matches!(byte, b'{' | b'}' | b'<' | b'&'));
            significant |= !run.bytes().all(is_space);
            push_lines(&mut text, run);
            let markup = self.pos;
            if self.peek() == 0 {
                return Err(self.unclosed(&format!("</{}>", lexical(open)), open.start - 1));
            } else if self.eat_raw("<![CDATA[") {
                push_lines(&mut text, self.until_raw("]]>", markup)?);
                significant = true;
                continue;
            } else if self.peek() != b'<' && self.escape_raw(&mut text)? {
                significant = true;
                continue;
            }
            if !significant {
                text.clear();
            }
            self.flush_text(&mut text, parts, start);
            if self.eat_raw("</") {
                break;
            }
            let enclosed = self.peek() == b'{';
            let mut part = if enclosed { self.enclosed_raw()? } else { self.direct_raw()? };
            if let ExprKind::Element(inner) = &mut part.kind {
                inner.nested = !enclosed;
            }
            parts.push(part);
            (start, significant) = (self.pos, self.defaults.preserve_space);
        }
        let close = self.qname_raw()?;
        if (close.prefix, close.local) != (open.prefix, open.local) {
            self.fault(
                "XQST0118",
                format!("</{}> does not close <{}>", lexical(&close), lexical(open)),
                close.start,
            );
        }
        self.space_raw();
        self.expect_raw(">")
    }
}
