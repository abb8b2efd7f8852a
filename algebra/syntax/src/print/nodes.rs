//! Element and attribute constructors.

use axml_tree::Name;
use axml_xdm::{Atomic, recurse};
use foldhash::HashSet;

use super::{Printer, bind};
use crate::{Element, Expr, ExprKind, NodeName};

/// The name of an element that is printed as a tag.
fn tag_name(element: &Element) -> Option<&Name> {
    match &element.name {
        NodeName::Fixed(name) if element.direct || !element.namespaces.is_empty() => Some(name),
        _ => None,
    }
}

impl Printer<'_> {
    pub(super) fn element(&mut self, element: &Element) -> &mut Self {
        if let Some(name) = tag_name(element) {
            return self.tag(name, element);
        }
        self.put("element").node_name(&element.name, Self::element_name);
        match &element.content[..] {
            [only] => self.enclosed(only),
            // An empty text node keeps the atoms of two parts from being joined by a space.
            parts => self.put(" { ").each(parts, ", text { \"\" }, ", Self::single).put(" }"),
        }
    }

    pub(super) fn attribute(&mut self, name: &NodeName, parts: &[Expr]) -> &mut Self {
        self.put("attribute").node_name(name, |out, name| out.name_in("", name));
        if let [only] = parts {
            return self.enclosed(only);
        }
        self.put(" { string-join((").each(parts, ", ", |out, part| match part.as_string() {
            Some(text) => out.string(text),
            None => out.put("string-join(").single(part).put(", \" \")"),
        });
        self.put(")) }")
    }

    /// The prefix is part of the node, so a name whose prefix is not in scope is computed.
    fn node_name(
        &mut self,
        name: &NodeName,
        fixed: for<'p> fn(&'p mut Self, &Name) -> &'p mut Self,
    ) -> &mut Self {
        match name {
            NodeName::Fixed(name) if name.prefix().is_empty() || self.prefix_holds(name) => {
                fixed(self.put(" "), name)
            }
            NodeName::Fixed(name) => self.put(" { ").literal(&Atomic::QName(name.clone())).put(" }"),
            NodeName::Computed(name) => self.enclosed(name),
        }
    }

    fn tag(&mut self, name: &Name, element: &Element) -> &mut Self {
        let outer = (self.scope.namespaces.len(), self.scope.default_element_namespace.clone());
        self.put("<").put(&name.to_string());
        for (prefix, uri) in &element.namespaces {
            self.xmlns(prefix, uri);
        }
        if !self.brief && self.scope.namespace(name.prefix()) != Some(name.uri()) {
            self.xmlns(name.prefix(), name.uri());
        }
        let mut seen = HashSet::default();
        let mut content = &element.content[..];
        while let [Expr { kind: ExprKind::Attribute(NodeName::Fixed(name), parts), .. }, rest @ ..] = content
            && (self.prefix_holds(name) || name.uri().is_empty() && name.local() != "xmlns")
            && seen.insert(name)
        {
            self.put(" ").put(&name.to_string()).put("=\"");
            self.each(parts, "", |out, part| match part.as_string() {
                Some(text) => out.escaped(text, "\"<{}"),
                None => out.inside("{", part, "}"),
            });
            self.put("\"");
            content = rest;
        }
        match content {
            [] => self.put("/>"),
            _ => self.put(">").each(content, "", Self::part).put("</").put(&name.to_string()).put(">"),
        };
        self.scope.namespaces.truncate(outer.0);
        self.scope.default_element_namespace = outer.1;
        self
    }

    fn xmlns(&mut self, prefix: &str, uri: &str) {
        self.put(if prefix.is_empty() { " xmlns" } else { " xmlns:" }).put(prefix);
        self.put("=\"").escaped(uri, "\"<{}").put("\"");
        bind(&mut self.scope, prefix, uri);
    }

    fn part(&mut self, part: &Expr) -> &mut Self {
        match (&part.kind, part.as_string()) {
            // Spaces alone would be boundary white space.
            (_, Some(text)) if text.bytes().all(|byte| byte == b' ') => self.escaped(text, " "),
            (_, Some(text)) => self.escaped(text, "<{}"),
            (ExprKind::Element(inner), _) if inner.nested && tag_name(inner).is_some() => {
                recurse(|| _ = self.element(inner));
                self
            }
            _ => self.inside("{", part, "}"),
        }
    }
}
