//! Which functions are sure to give the nodes that they declare. Their results need no check, and so
//! are written as they are made, and not built and copied at each level of a recursion.

use axml_syntax::{Axis, Callee, Clause, Expr, ExprKind, Lambda, Module, VarId};
use axml_xdm::{ItemType, NodeTest, Occurrence, SequenceType, recurse};
use foldhash::HashMap;

/// What a sequence of nodes is sure to be like.
#[derive(Clone, Copy)]
struct Shape {
    only_elements: bool,
    at_least_one: bool,
    at_most_one: bool,
}

impl Shape {
    const EMPTY: Self = Self { only_elements: true, at_least_one: false, at_most_one: true };

    fn one(only_elements: bool) -> Self {
        Self { only_elements, at_least_one: true, at_most_one: true }
    }

    fn of_type(ty: &SequenceType) -> Option<Self> {
        let ItemType::Node(test) = &ty.item else {
            return (ty.occurrence == Occurrence::Zero).then_some(Self::EMPTY);
        };
        let (at_least_one, at_most_one) = (!ty.occurrence.allows(0), !ty.occurrence.allows(2));
        Some(Self { only_elements: matches!(test, NodeTest::Element(..)), at_least_one, at_most_one })
    }

    fn or(self, other: Self) -> Self {
        Self {
            only_elements: self.only_elements && other.only_elements,
            at_least_one: self.at_least_one && other.at_least_one,
            at_most_one: self.at_most_one && other.at_most_one,
        }
    }

    fn repeated(self) -> Self {
        Self { at_least_one: false, at_most_one: false, ..self }
    }

    fn fits(self, ty: &SequenceType) -> bool {
        let is_kind = match &ty.item {
            ItemType::Item | ItemType::Node(NodeTest::Any) => true,
            ItemType::Node(NodeTest::Element(None, None)) => self.only_elements,
            _ => false,
        };
        let allows = |count| ty.occurrence.allows(count);
        is_kind && allows(1) && (self.at_least_one || allows(0)) && (self.at_most_one || allows(2))
    }
}

pub struct Results<'m> {
    module: &'m Module,
    /// For each declared function. Only these are believed, since a call in tail position is not checked.
    sure: Vec<bool>,
}

type Variables = HashMap<VarId, Shape>;

impl<'m> Results<'m> {
    pub fn of_functions(module: &'m Module) -> Self {
        let mut known = Self { module, sure: vec![true; module.functions.len()] };
        loop {
            let sure: Vec<_> =
                module.functions.iter().map(|function| known.is_sure(&function.lambda)).collect();
            if std::mem::replace(&mut known.sure, sure) == known.sure {
                return known;
            }
        }
    }

    pub fn is_sure(&self, lambda: &Lambda) -> bool {
        let Some(result) = lambda.result.as_ref().filter(|result| !result.is_any()) else { return true };
        let params =
            lambda.params.iter().filter_map(|param| Some((param.id, Shape::of_type(param.ty.as_ref()?)?)));
        self.shape(&lambda.body, &mut params.collect()).is_some_and(|shape| shape.fits(result))
    }

    fn either<'e>(
        &self,
        mut branches: impl Iterator<Item = &'e Expr>,
        variables: &mut Variables,
    ) -> Option<Shape> {
        let first = self.shape(branches.next()?, variables)?;
        branches.try_fold(first, |shape, branch| Some(shape.or(self.shape(branch, variables)?)))
    }

    fn shape(&self, expr: &Expr, variables: &mut Variables) -> Option<Shape> {
        use ExprKind::*;
        recurse(|| match &expr.kind {
            Element(_) => Some(Shape::one(true)),
            Attribute(..) | Document(_) | Comment(_) | Pi(..) => Some(Shape::one(false)),
            Text(_) => Some(Shape { only_elements: false, ..Shape::EMPTY }),
            Var(id) => variables.get(id).copied(),
            Step { axis, test, .. } => {
                Some(Shape::one(*axis != Axis::Attribute && matches!(test, NodeTest::Element(..))).repeated())
            }
            Sequence(parts) if parts.is_empty() => Some(Shape::EMPTY),
            Sequence(parts) => self.either(parts.iter(), variables).map(Shape::repeated),
            Path(_, last) | Map(_, last) | Filter(last, _) => {
                self.shape(last, variables).map(Shape::repeated)
            }
            If(_, then, otherwise) => self.either([&**then, otherwise].into_iter(), variables),
            Switch { cases, default, .. } => {
                self.either(cases.iter().map(|case| &case.body).chain([&**default]), variables)
            }
            Typeswitch { cases, .. } => {
                for case in cases {
                    if let (Some(id), [ty]) = (case.var, &case.types[..]) {
                        variables.extend(Shape::of_type(ty).map(|shape| (id, shape)));
                    }
                }
                self.either(cases.iter().map(|case| &case.body), variables)
            }
            Flwor { clauses, ret } => {
                for clause in clauses {
                    let bound = match clause {
                        Clause::Let { var, value } => {
                            self.shape(value, variables).map(|shape| (var.id, shape))
                        }
                        Clause::For { var, source, allowing_empty: false, .. } => self
                            .shape(source, variables)
                            .map(|shape| (var.id, Shape::one(shape.only_elements))),
                        _ => None,
                    };
                    variables.extend(bound);
                }
                let runs_once = clauses.iter().all(|clause| matches!(clause, Clause::Let { .. }));
                self.shape(ret, variables).map(|shape| if runs_once { shape } else { shape.repeated() })
            }
            Call(Callee::User(id), _) if self.sure[id.0 as usize] => {
                Shape::of_type(self.module.function(*id).lambda.result.as_ref()?)
            }
            _ => None,
        })
    }
}
