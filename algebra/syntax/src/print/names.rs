//! Names, variables, types and literals.

use std::fmt::Write;

use axml_tree::Name;
use axml_xdm::{Atomic, NodeTest, SequenceType, ns};

use super::{Printer, distinct};
use crate::{Binding, NamePattern, VarId};

impl Printer<'_> {
    /// Text in which `&`, line ends and the `special` characters are references.
    pub(super) fn escaped(&mut self, text: &str, special: &str) -> &mut Self {
        for c in text.chars() {
            match c {
                '&' => self.out.push_str("&amp;"),
                '<' if special.contains(c) => self.out.push_str("&lt;"),
                '"' if special.contains(c) => self.out.push_str("&quot;"),
                _ if c.is_control() || special.contains(c) => _ = write!(self.out, "&#{};", u32::from(c)),
                _ => self.out.push(c),
            }
        }
        self
    }

    pub(super) fn string(&mut self, text: &str) -> &mut Self {
        self.put("\"").escaped(text, "\"").put("\"")
    }

    fn braced(&mut self, uri: &str) -> &mut Self {
        self.put("Q{").escaped(uri, "{}").put("}")
    }

    /// Whether `prefix:local` would expand to the name here. The name must have a prefix.
    pub(super) fn prefix_holds(&self, name: &Name) -> bool {
        !name.prefix().is_empty() && (self.brief || self.scope.namespace(name.prefix()) == Some(name.uri()))
    }

    /// A name that no default namespace applies to.
    pub(super) fn eqname(&mut self, name: &Name) -> &mut Self {
        match self.prefix_holds(name) {
            true => self.put(name.prefix()).put(":"),
            false => self.braced(name.uri()),
        }
        .put(name.local())
    }

    /// A name in a place where one without a prefix is in the namespace `default`.
    pub(super) fn name_in(&mut self, default: &str, name: &Name) -> &mut Self {
        match name.prefix().is_empty() && name.uri() == default {
            true => self.put(name.local()),
            false => self.eqname(name),
        }
    }

    pub(super) fn element_name(&mut self, name: &Name) -> &mut Self {
        self.name_in(&self.scope.default_element_namespace.clone(), name)
    }

    pub(super) fn function_name(&mut self, name: &Name) -> &mut Self {
        if name.uri() == ns::FN { self.put(name.local()) } else { self.eqname(name) }
    }

    pub(super) fn pattern(&mut self, pattern: &NamePattern) -> &mut Self {
        match (&pattern.uri, &pattern.local) {
            (None, None) => self.put("*"),
            (None, Some(local)) => self.put("*:").put(local),
            (Some(uri), local) => self.braced(uri).put(local.as_deref().unwrap_or("*")),
        }
    }

    pub(super) fn local_name(&mut self, id: VarId) -> Name {
        let written = self.module.var_name(id);
        if self.brief {
            return written.clone();
        }
        let fresh = || {
            distinct(&Name::local_only(written.local()), id.0 as usize, |name| {
                self.taken.insert(name.clone())
            })
        };
        self.locals.entry(id).or_insert_with(fresh).clone()
    }

    pub(super) fn var(&mut self, id: VarId) -> &mut Self {
        let name = self.local_name(id);
        self.put("$").name_in("", &name)
    }

    pub(super) fn binding(&mut self, binding: &Binding) -> &mut Self {
        self.var(binding.id).declared(binding.ty.as_ref())
    }

    /// ` as type`, if there is a type.
    pub(super) fn declared(&mut self, ty: Option<&SequenceType>) -> &mut Self {
        match ty {
            Some(ty) => self.put(" as ").ty(ty),
            None => self,
        }
    }

    /// A type or a kind test. These show atomic types with the prefix `xs`, which a query can rebind.
    pub(super) fn ty(&mut self, ty: &impl ToString) -> &mut Self {
        let text = ty.to_string();
        if self.brief || self.scope.namespace("xs") == Some(ns::XS) {
            return self.put(&text);
        }
        for piece in text.split_inclusive('}') {
            let (outside, braced) = piece.split_at(piece.find('{').unwrap_or(piece.len()));
            self.put(&outside.replace("xs:", &format!("Q{{{}}}", ns::XS))).put(braced);
        }
        self
    }

    /// The test of a step whose axis is the attribute axis, or else any other.
    pub(super) fn node_test(&mut self, test: &NodeTest, attribute_axis: bool) -> &mut Self {
        match (test, attribute_axis) {
            (NodeTest::Element(None, None), false) | (NodeTest::Attribute(None, None), true) => self.put("*"),
            (NodeTest::Element(Some(name), None), false) => self.element_name(name),
            (NodeTest::Attribute(Some(name), None), true) => self.name_in("", name),
            (NodeTest::Wildcard { uri, local, .. }, _) => {
                self.pattern(&NamePattern { uri: uri.clone(), local: local.clone() })
            }
            _ => self.ty(test),
        }
    }

    /// A primary expression with this value and type.
    pub(super) fn literal(&mut self, value: &Atomic) -> &mut Self {
        let number = match value {
            Atomic::String(text) => return self.string(text),
            Atomic::Boolean(truth) => return self.put(if *truth { "true()" } else { "false()" }),
            Atomic::QName(name) => {
                return self.put("QName(").string(name.uri()).put(", ").string(&name.to_string()).put(")");
            }
            Atomic::Integer(number) => number.to_string(),
            Atomic::Double(number) if number.is_finite() => format!("{number:e}"),
            Atomic::Decimal(number) => match number.to_string() {
                whole if !whole.contains('.') => whole + ".0",
                fraction => fraction,
            },
            _ => return self.ty(&value.kind()).put("(").string(&value.to_str()).put(")"),
        };
        if number.starts_with('-') { self.put("(").put(&number).put(")") } else { self.put(&number) }
    }
}
