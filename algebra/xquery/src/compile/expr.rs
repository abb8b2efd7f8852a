//! The choice of an operator for each form of expression.

use axml_syntax::{BinaryOp, Expr, ExprKind};
use axml_xdm::{Result, Sequence, SequenceType, recurse};

use super::Compiler;
use crate::analysis::{Yields, standard_call, yields};
use crate::ops::{arithmetic, basic, branch, compare, item_function, lookup, path, scalar, types};
use crate::runtime::BoxOp;

/// Every so many levels, an operator makes room on the stack.
const LEVELS_PER_CHECK: usize = 12;

/// The declared result of the function whose result an expression is, if it is in tail position.
pub type Tail<'a> = Option<&'a SequenceType>;

/// The value of an expression that is made of literals.
pub fn constant(expr: &Expr) -> Option<Sequence> {
    let literal =
        |part: &Expr| if let ExprKind::Literal(value) = &part.kind { Some(value.clone()) } else { None };
    match (&expr.kind, standard_call(expr)) {
        (ExprKind::Sequence(parts), _) => parts.iter().map(literal).collect(),
        (_, Some((truth @ ("true" | "false"), []))) => Some((truth == "true").into()),
        _ => literal(expr).map(Sequence::from),
    }
}

/// Whether evaluating an expression costs more than fetching it from a cell.
fn is_costly(expr: &Expr) -> bool {
    use ExprKind::*;
    expr.walk().any(|part| {
        !matches!(part.kind, Literal(_) | Var(_) | Global(_) | ContextItem | Root | Unary { .. } | Binary(..))
    })
}

impl Compiler<'_> {
    pub(super) fn expr(&mut self, expr: &Expr) -> Result<BoxOp> {
        self.expr_in(expr, None)
    }

    pub(super) fn exprs(&mut self, exprs: &[Expr]) -> Result<Vec<BoxOp>> {
        exprs.iter().map(|expr| self.expr(expr)).collect()
    }

    pub(super) fn expr_in(&mut self, expr: &Expr, tail: Tail) -> Result<BoxOp> {
        if let Some(value) = constant(expr) {
            return Ok(Box::new(basic::Constant(value)));
        }
        let is_last = tail.is_some() && matches!(expr.kind, ExprKind::Call(..));
        if is_last {
            self.scope.set_last(Some(expr));
        }
        self.depth += 1;
        let op = recurse(|| {
            match (self.scope.level > 0 && is_costly(expr)).then(|| self.invariance(expr)).flatten() {
                Some(reach) => {
                    self.note(|show| format!("once for the loop: {}", show(expr)));
                    let (cache, op) =
                        self.cached(reach, |this| this.form(expr, None).map(|op| this.split(expr, op)))?;
                    Ok(Box::new(basic::Cached(cache, op)) as BoxOp)
                }
                None => self.form(expr, tail).map(|op| self.split(expr, op)),
            }
        })?;
        self.depth -= 1;
        if is_last {
            self.scope.set_last(None);
        }
        Ok(if self.depth % LEVELS_PER_CHECK == LEVELS_PER_CHECK - 1 { Box::new(basic::Deep(op)) } else { op })
    }

    fn form(&mut self, expr: &Expr, tail: Tail) -> Result<BoxOp> {
        use ExprKind::*;
        let span = expr.span.clone();
        Ok(match &expr.kind {
            Literal(value) => Box::new(basic::Constant(value.clone().into())),
            Sequence(parts) => Box::new(basic::Concat(self.exprs(parts)?)),
            Var(id) => Box::new(basic::Variable(self.scope.slot(*id))),
            Global(id) => Box::new(basic::Global(id.0 as usize, span)),
            ContextItem => Box::new(basic::ContextItem(span)),
            Root => Box::new(basic::Root(span)),
            Receive(channel) => Box::new(basic::Receive(channel.clone())),
            Path(..) | Step { .. } => self.path(expr)?,
            Filter(..) => self.filter(expr)?,
            Map(lhs, rhs) => self.map(lhs, rhs, None)?,
            Binary(op, lhs, rhs) => self.binary(expr, *op, lhs, rhs)?,
            Unary { negate, operand } => {
                Box::new(arithmetic::Unary { negate: *negate, operand: self.expr(operand)?, span })
            }
            If(test, then, otherwise) => Box::new(branch::If {
                test: self.expr(test)?,
                then: self.expr_in(then, tail)?,
                otherwise: self.expr_in(otherwise, tail)?,
                span: test.span.clone(),
            }),
            Flwor { clauses, ret } => match self.lets_apart(expr, clauses, ret)? {
                Some(op) => op,
                None => self.flwor(clauses, ret, tail)?,
            },
            Quantified { .. } => self.expr(&crate::rewrite::search_for(expr.clone()))?,
            Switch { .. } | Typeswitch { .. } | Try { .. } => self.cases(expr, tail)?,
            InstanceOf(operand, ty) => Box::new(types::InstanceOf(self.expr(operand)?, (**ty).clone())),
            Treat(operand, ty) => Box::new(types::Treat(self.expr(operand)?, (**ty).clone(), span)),
            Cast(operand, target) | Castable(operand, target) => Box::new(types::Cast {
                one_by_one: yields(operand) != Yields::Anything || self.is_single(operand),
                operand: self.expr(operand)?,
                target: *target,
                statics: self.statics.clone(),
                only_test: matches!(expr.kind, Castable(..)),
                span,
            }),
            Call(callee, args) => self.call(expr, callee, args, tail)?,
            FunctionRef(callee, arity) => self.function_ref(callee, *arity)?,
            Lambda(lambda) => self.lambda(expr, lambda)?,
            Apply(function, args) => Box::new(item_function::Apply {
                function: self.expr(function)?,
                args: self.exprs(args)?,
                span,
            }),
            Partial(function, args) => {
                let function = self.expr(function)?;
                let args = args
                    .iter()
                    .map(|arg| arg.as_ref().map(|arg| self.expr(arg)).transpose())
                    .collect::<Result<_>>()?;
                Box::new(item_function::ApplyPartly { function, args, span })
            }
            NewMap(entries) => {
                let entries = entries.iter().map(|(key, value)| Ok((self.expr(key)?, self.expr(value)?)));
                Box::new(lookup::NewMap(entries.collect::<Result<_>>()?, span))
            }
            SquareArray(members) => Box::new(lookup::SquareArray(self.exprs(members)?)),
            CurlyArray(members) => Box::new(lookup::CurlyArray(self.expr(members)?)),
            Lookup(base, key) => Box::new(lookup::Lookup {
                base: self.expr(base)?,
                key: key.as_ref().map(|key| self.expr(key)).transpose()?,
                span,
            }),
            Element(element) => self.element(element, false, span)?,
            Attribute(name, parts) => self.attribute(name, parts, span)?,
            Document(content) => self.document(content, span)?,
            Text(content) => leaf(crate::ops::leaf::Leaf::Text(self.expr(content)?), span),
            Comment(content) => leaf(crate::ops::leaf::Leaf::Comment(self.expr(content)?), span),
            Pi(target, content) => {
                leaf(crate::ops::leaf::Leaf::Pi(self.expr(target)?, self.expr(content)?), span)
            }
            Namespace(prefix, uri) => {
                leaf(crate::ops::leaf::Leaf::Namespace(self.expr(prefix)?, self.expr(uri)?), span)
            }
            Update(update) => self.update(update, span)?,
            Copy { copies, modify, ret } => self.transform(copies, modify, ret, span)?,
        })
    }

    fn binary(&mut self, expr: &Expr, op: BinaryOp, lhs: &Expr, rhs: &Expr) -> Result<BoxOp> {
        let span = expr.span.clone();
        if let BinaryOp::General(op) = op {
            return self.general_comparison(op, lhs, rhs, span);
        }
        let of_numbers = yields(lhs).may_be_number() && yields(rhs).may_be_number();
        let mut operand = |side: &Expr| {
            let reads_number = matches!(op, BinaryOp::Arithmetic(_)) && yields(side) == Yields::Nodes;
            self.expr(side).map(|side| if reads_number { Box::new(arithmetic::InNode(side)) } else { side })
        };
        let (lhs, rhs) = (operand(lhs)?, operand(rhs)?);
        Ok(match op {
            BinaryOp::Or | BinaryOp::And => {
                Box::new(scalar::Logic { decisive: op == BinaryOp::Or, operands: [lhs, rhs], span })
            }
            BinaryOp::Value(op) | BinaryOp::General(op) => Box::new(compare::Value {
                of_numbers,
                op,
                lhs: lhs.into(),
                rhs: rhs.into(),
                statics: self.statics.clone(),
                span,
            }),
            BinaryOp::Is | BinaryOp::Precedes | BinaryOp::Follows => {
                Box::new(compare::Nodes { op, lhs, rhs, span })
            }
            BinaryOp::Range => Box::new(scalar::Range { first: lhs, last: rhs, span }),
            BinaryOp::Arithmetic(op) => {
                Box::new(arithmetic::Binary { op, lhs: lhs.into(), rhs: rhs.into(), span })
            }
            BinaryOp::Union | BinaryOp::Intersect | BinaryOp::Except => {
                Box::new(path::Combine { op, lhs, rhs, span })
            }
        })
    }

    fn cases(&mut self, expr: &Expr, tail: Tail) -> Result<BoxOp> {
        Ok(match &expr.kind {
            ExprKind::Switch { operand, cases, default } => {
                let (span, operand) = (operand.span.clone(), self.expr(operand)?);
                let collation = self.collation(&None)?;
                let words = cases.iter().enumerate().flat_map(|(at, case)| {
                    case.values.iter().map(move |value| Some((value.as_string()?.into(), at)))
                });
                let words = words.collect::<Option<_>>().filter(|_| collation.is_codepoint());
                let cases =
                    cases.iter().map(|case| Ok((self.exprs(&case.values)?, self.expr_in(&case.body, tail)?)));
                let (cases, default) = (cases.collect::<Result<_>>()?, self.expr_in(default, tail)?);
                Box::new(branch::Switch { operand, cases, words, default, collation, span })
            }
            ExprKind::Typeswitch { operand, cases } => {
                let (single, operand) = (self.is_single(operand), self.expr(operand)?);
                let cases = cases.iter().map(|case| {
                    let single = single
                        || !case.types.is_empty() && case.types.iter().all(|ty| !ty.occurrence.allows(2));
                    let slot = case.var.map(|id| self.scope.bind(id, single));
                    Ok(branch::TypeCase {
                        types: case.types.clone(),
                        slot,
                        body: self.expr_in(&case.body, tail)?,
                    })
                });
                Box::new(branch::Typeswitch { operand, cases: cases.collect::<Result<_>>()? })
            }
            ExprKind::Try { body, catches } => {
                let body = self.expr(body)?;
                let catches = catches.iter().map(|catch| {
                    let slots = catch.vars.map(|id| self.scope.bind(id, false));
                    Ok(branch::Catch { codes: catch.codes.clone(), slots, body: self.expr(&catch.body)? })
                });
                Box::new(branch::Try { body, catches: catches.collect::<Result<_>>()? })
            }
            _ => self.form(expr, tail)?,
        })
    }
}

fn leaf(leaf: crate::ops::leaf::Leaf, span: axml_syntax::Span) -> BoxOp {
    Box::new(crate::ops::leaf::PlacedLeaf(leaf, span))
}
