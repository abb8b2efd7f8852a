//! Constructors and updates.

use std::sync::Arc;

use axml_syntax::{self as syntax, Expr, ExprKind, Span, Update, VarId};
use axml_xdm::{Result, Str, recurse};

use super::Compiler;
use crate::ops::content::Copying;
use crate::ops::names::NodeName;
use crate::ops::{basic, construct, leaf};
use crate::runtime::BoxOp;
use crate::update::{Action, Change, Transform};

impl Compiler<'_> {
    fn copying(&self) -> Copying {
        Copying { preserve: self.settings.preserve_namespaces, inherit: self.settings.inherit_namespaces }
    }

    fn name(&mut self, name: &syntax::NodeName) -> Result<NodeName> {
        Ok(match name {
            syntax::NodeName::Fixed(name) => NodeName::Fixed(name.clone()),
            syntax::NodeName::Computed(name) => NodeName::Computed(self.expr(name)?, self.statics.clone()),
        })
    }

    pub(super) fn element(
        &mut self,
        element: &syntax::Element,
        is_nested_tag: bool,
        span: Span,
    ) -> Result<BoxOp> {
        let name = self.name(&element.name)?;
        let outer = (self.statics.clone(), self.declared.len());
        for (prefix, uri) in &element.namespaces {
            let statics = Arc::make_mut(&mut self.statics);
            match prefix.as_str() {
                "" => statics.default_element_namespace = uri.clone(),
                _ => statics.namespaces.push((prefix.clone(), uri.clone())),
            }
        }
        self.declared.extend(element.namespaces.iter().rev().cloned());
        let mut namespaces: Vec<(Str, Str)> = Vec::new();
        for binding in self.declared.iter().rev() {
            if namespaces.iter().all(|(prefix, _)| *prefix != binding.0) {
                namespaces.push(binding.clone());
            }
        }
        let parts = element.content.iter().map(|part| match &part.kind {
            ExprKind::Element(inner) if inner.nested && self.copying() != Copying::DEFAULT => {
                let op = recurse(|| self.element(inner, true, part.span.clone()))?;
                Ok(Box::new(basic::Deep(op)) as BoxOp)
            }
            _ => self.expr(part),
        });
        let parts = parts.collect::<Result<_>>()?;
        self.statics = outer.0;
        self.declared.truncate(outer.1);
        let (copying, base_uri) = (self.copying(), self.statics.base_uri.clone());
        Ok(Box::new(construct::Element { name, namespaces, parts, copying, is_nested_tag, base_uri, span }))
    }

    pub(super) fn attribute(&mut self, name: &syntax::NodeName, parts: &[Expr], span: Span) -> Result<BoxOp> {
        Ok(Box::new(leaf::Attribute { name: self.name(name)?, parts: self.exprs(parts)?, span }))
    }

    pub(super) fn document(&mut self, content: &Expr, span: Span) -> Result<BoxOp> {
        let (copying, base_uri) = (self.copying(), self.statics.base_uri.clone());
        Ok(Box::new(construct::Document { content: self.expr(content)?, copying, base_uri, span }))
    }

    pub(super) fn update(&mut self, update: &Update, span: Span) -> Result<BoxOp> {
        let (target, action) = match update {
            Update::Delete { target } => (target, Action::Delete),
            Update::Insert { source, at, target } => (target, Action::Insert(*at, self.expr(source)?)),
            Update::Replace { target, with } => (target, Action::Replace(self.expr(with)?)),
            Update::ReplaceValue { target, with } => (target, Action::ReplaceValue(self.expr(with)?)),
            Update::Rename { target, name } => (target, Action::Rename(self.expr(name)?)),
        };
        Ok(Box::new(Change {
            target: self.expr(target)?,
            action,
            statics: self.statics.clone(),
            copying: self.copying(),
            span,
        }))
    }

    pub(super) fn transform(
        &mut self,
        copies: &[(VarId, Expr)],
        modify: &Expr,
        ret: &Expr,
        span: Span,
    ) -> Result<BoxOp> {
        let copies = copies.iter().map(|(id, source)| {
            Ok((self.expr(source)?, *id)).map(|(op, id)| (self.scope.bind(id, true), op))
        });
        let copies = copies.collect::<Result<_>>()?;
        Ok(Box::new(Transform { copies, modify: self.expr(modify)?, ret: self.expr(ret)?, span }))
    }
}
