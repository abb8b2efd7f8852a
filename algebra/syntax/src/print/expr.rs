//! Expressions, with parentheses only where the grammar needs them.

use axml_tree::Name;
use axml_xdm::{NodeTest, lexical, ns, recurse};

use super::Printer;
use crate::precedence::Precedence;
use crate::{Axis, Callee, CastTarget, Expr, ExprKind, InsertAt, Lambda, Update};

fn precedence(expr: &Expr) -> Precedence {
    use ExprKind::*;
    match &expr.kind {
        If(..) | Flwor { .. } | Quantified { .. } | Switch { .. } | Typeswitch { .. } | Try { .. } => {
            Precedence::Single
        }
        Update(_) | Copy { .. } => Precedence::Single,
        Binary(op, ..) => op.precedence(),
        // Looser than in the grammar, so that no operator is read as an occurrence indicator.
        InstanceOf(..) | Treat(..) | Castable(..) | Cast(_, CastTarget { optional: false, .. }) => {
            Precedence::Comparison
        }
        Unary { .. } => Precedence::Unary,
        Map(..) => Precedence::Map,
        Path(..) => Precedence::Path,
        Step { .. } => Precedence::Step,
        _ => Precedence::Postfix,
    }
}

impl Printer<'_> {
    /// An expression in a place that needs at least the level `least`.
    pub(super) fn expr(&mut self, expr: &Expr, least: Precedence) -> &mut Self {
        let (open, close) = if precedence(expr) < least { ("(", ")") } else { ("", "") };
        recurse(|| _ = self.put(open).bare(expr).put(close));
        self
    }

    pub(super) fn single(&mut self, expr: &Expr) -> &mut Self {
        self.expr(expr, Precedence::Single)
    }

    pub(super) fn list(&mut self, members: &[Expr]) -> &mut Self {
        self.each(members, ", ", Self::single)
    }

    /// An expression between brackets of some kind, where a sequence needs none of its own.
    pub(super) fn inside(&mut self, open: &str, expr: &Expr, close: &str) -> &mut Self {
        match &expr.kind {
            ExprKind::Sequence(members) if !members.is_empty() => self.put(open).list(members),
            _ => self.put(open).single(expr),
        }
        .put(close)
    }

    pub(super) fn enclosed(&mut self, expr: &Expr) -> &mut Self {
        self.inside(" { ", expr, " }")
    }

    fn bare(&mut self, expr: &Expr) -> &mut Self {
        use ExprKind::*;
        use Precedence::{Postfix, Unary as Operand};
        match &expr.kind {
            Literal(value) => self.literal(value),
            Sequence(members) => self.put("(").list(members).put(")"),
            Var(id) => self.var(*id),
            Global(id) => {
                let name = self.global_names[id.0 as usize].clone();
                self.put("$").name_in("", &name)
            }
            ContextItem => self.put("."),
            Root => self.put("(/)"),
            Path(lhs, rhs) => self.path_start(lhs).expr(rhs, Precedence::Step),
            Step { axis, test, predicates } => {
                self.step(*axis, test).each(predicates, "", |out, test| out.inside("[", test, "]"))
            }
            Filter(base, test) => self.expr(base, Postfix).inside("[", test, "]"),
            Map(lhs, rhs) => self.expr(lhs, Precedence::Map).put(" ! ").expr(rhs, Precedence::Path),
            Binary(op, lhs, rhs) => {
                let level = op.precedence();
                self.expr(lhs, if level.chains() { level } else { level.tighter() });
                self.put(" ").put(op.symbol()).put(" ").expr(rhs, level.tighter())
            }
            Unary { negate, operand } => {
                self.put(if *negate { "-" } else { "+" }).expr(operand, Precedence::Map)
            }
            If(test, then, otherwise) => {
                self.inside("if (", test, ") then ").single(then).put(" else ").single(otherwise)
            }
            Flwor { clauses, ret } => self.flwor(clauses, ret),
            Quantified { every, var, source, test } => {
                self.put(if *every { "every " } else { "some " }).binding(var);
                self.put(" in ").single(source).put(" satisfies ").single(test)
            }
            Switch { operand, cases, default } => self.switch(operand, cases, default),
            Typeswitch { operand, cases } => self.typeswitch(operand, cases),
            Try { body, catches } => self.put("try").enclosed(body).each(catches, "", Self::catch),
            InstanceOf(operand, ty) => self.expr(operand, Operand).put(" instance of ").ty(ty),
            Treat(operand, ty) => self.expr(operand, Operand).put(" treat as ").ty(ty),
            Cast(operand, target) if target.optional => {
                self.ty(&target.kind()).put("(").single(operand).put(")")
            }
            Cast(operand, target) => self.expr(operand, Operand).put(" cast as ").ty(&target.kind()),
            Castable(operand, target) => {
                self.expr(operand, Operand).put(" castable as ").ty(&target.kind());
                self.put(if target.optional { "?" } else { "" })
            }
            Call(callee, args) => self.callee(callee).put("(").list(args).put(")"),
            FunctionRef(callee, arity) => self.callee(callee).put("#").put(&arity.to_string()),
            Apply(function, args) => self.expr(function, Postfix).put("(").list(args).put(")"),
            Partial(function, args) => {
                self.expr(function, Postfix).put("(");
                self.each(args, ", ", |out, arg| match arg {
                    Some(arg) => out.single(arg),
                    None => out.put("?"),
                })
                .put(")")
            }
            Lambda(lambda) => self.put("function").lambda(lambda),
            NewMap(entries) => {
                self.put("map { ")
                    .each(entries, ", ", |out, (key, value)| out.single(key).put(" : ").single(value));
                self.put(" }")
            }
            SquareArray(members) => self.put("[").list(members).put("]"),
            CurlyArray(members) => self.put("array").enclosed(members),
            Lookup(base, None) => self.expr(base, Postfix).put("?*"),
            Lookup(base, Some(key)) => match key.as_string().filter(|key| lexical::is_ncname(key)) {
                Some(name) => self.expr(base, Postfix).put("?").put(name),
                None => self.expr(base, Postfix).inside("?(", key, ")"),
            },
            Element(element) => self.element(element),
            Attribute(name, parts) => self.attribute(name, parts),
            Document(content) => self.put("document").enclosed(content),
            Text(content) => self.put("text").enclosed(content),
            Comment(content) => self.put("comment").enclosed(content),
            Pi(target, content) => self.put("processing-instruction").enclosed(target).enclosed(content),
            Namespace(prefix, uri) => self.put("namespace").enclosed(prefix).enclosed(uri),
            Update(update) => self.update(update),
            Copy { copies, modify, ret } => {
                self.put("copy ")
                    .each(copies, ", ", |out, (id, source)| out.var(*id).put(" := ").single(source));
                self.put(" modify ").single(modify).put(" return ").single(ret)
            }
            Receive(channel) => {
                self.eqname(&Name::new("axml", ns::AXML, "receive")).put("(").string(channel).put(")")
            }
        }
    }

    /// The left side of a path, and the `/` or `//` after it.
    fn path_start(&mut self, lhs: &Expr) -> &mut Self {
        let is_all = |step: &Expr| matches!(&step.kind, ExprKind::Step { axis: Axis::DescendantOrSelf, test: NodeTest::Any, predicates } if predicates.is_empty());
        let (base, slash) = match &lhs.kind {
            ExprKind::Path(base, step) if is_all(step) => (&**base, "//"),
            _ => (lhs, "/"),
        };
        if matches!(base.kind, ExprKind::Root) { self } else { self.expr(base, Precedence::Path) }.put(slash)
    }

    fn step(&mut self, axis: Axis, test: &NodeTest) -> &mut Self {
        match (axis, test) {
            (Axis::Parent, NodeTest::Any) => return self.put(".."),
            (Axis::Attribute, _) => self.put("@"),
            (Axis::Child, test) if !matches!(test, NodeTest::Attribute(..) | NodeTest::Namespace) => self,
            _ => self.put(axis.keyword()).put("::"),
        }
        .node_test(test, axis == Axis::Attribute)
    }

    fn callee(&mut self, callee: &Callee) -> &mut Self {
        match callee {
            Callee::Builtin(name) => self.function_name(name),
            Callee::User(id) => self.eqname(&self.function_names[id.0 as usize].clone()),
            Callee::Constructor(target) => self.ty(&target.kind()),
        }
    }

    pub(super) fn lambda(&mut self, lambda: &Lambda) -> &mut Self {
        self.put("(").each(&lambda.params, ", ", Self::binding).put(")");
        self.declared(lambda.result.as_ref()).enclosed(&lambda.body)
    }

    fn update(&mut self, update: &Update) -> &mut Self {
        let (verb, first, link, second) = match update {
            Update::Delete { target } => return self.put("delete nodes ").single(target),
            Update::Insert { source, at, target } => {
                let link = match at {
                    InsertAt::Into => " into ",
                    InsertAt::First => " as first into ",
                    InsertAt::Last => " as last into ",
                    InsertAt::Before => " before ",
                    InsertAt::After => " after ",
                };
                ("insert nodes ", source, link, target)
            }
            Update::Replace { target, with } => ("replace node ", target, " with ", with),
            Update::ReplaceValue { target, with } => ("replace value of node ", target, " with ", with),
            Update::Rename { target, name } => ("rename node ", target, " as ", name),
        };
        self.put(verb).single(first).put(link).single(second)
    }
}
