//! The analysis of each form of expression.

use std::collections::{BTreeSet, HashMap, HashSet};

use axml_syntax::{Axis, BinaryOp, Expr, ExprKind, FunctionId, GlobalId, Module, VarId};
use axml_tree::{Kind, Name};
use axml_xdm::{Atomic, Collation, ItemType, NodeTest, Sequence, SequenceType, recurse};
use axml_xquery::analysis::is_positional;

use super::conditions::{MAX_CONSTANTS, Subject};
use super::pattern::{Need, Pattern, Place, anywhere};
use super::{Source, functions};
use crate::demand::{Condition, Selector};
use crate::label::Label;

/// Past so many steps of analysis, or places, every source is needed whole.
const MAX_WORK: usize = 200_000;
const MAX_PLACES: usize = 20_000;

/// What is known of the value of an expression.
#[derive(Clone, Default)]
pub(super) struct Value {
    /// Where its nodes may be. Nodes that are held by a function, map or array have escaped instead.
    pub places: BTreeSet<Place>,
    /// The edges at which one more node can add to it.
    pub grows: BTreeSet<Place>,
    /// Those of them that turn a boolean in it from false to true.
    pub flips: BTreeSet<Place>,
    /// Its atomized value, if that is fixed.
    pub constants: Option<Vec<Atomic>>,
}

impl Value {
    pub fn at(places: impl IntoIterator<Item = Place>) -> Self {
        Self { places: places.into_iter().collect(), ..Self::default() }
    }

    pub fn join(mut self, other: Self) -> Self {
        self.places.extend(other.places);
        self.grows.extend(other.grows);
        self.flips.extend(other.flips);
        Self { constants: None, ..self }
    }

    /// One of its items.
    pub fn item(&self) -> Self {
        Self::at(self.places.iter().copied())
    }

    /// A boolean that more of it can make true.
    pub fn truth(&self) -> Self {
        Self { flips: self.grows.clone(), ..self.trace() }
    }

    /// A value without nodes that grows with it.
    pub fn trace(&self) -> Self {
        Self { grows: self.grows.clone(), ..Self::default() }
    }
}

pub(super) struct Analysis<'a> {
    pub module: &'a Module,
    pub pattern: Pattern,
    pub vars: HashMap<VarId, Value>,
    globals: HashMap<GlobalId, Value>,
    supplied: &'a [(Name, Sequence)],
    pub context: Source,
    /// The functions being entered, and those whose bodies have been analysed for any arguments.
    pub entered: Vec<FunctionId>,
    pub opaque: HashSet<FunctionId>,
    pub by_code_points: bool,
    pub climbs: bool,
    /// Sets of sources whose nodes are compared by identity or order.
    pub met: Vec<Vec<Source>>,
    /// The sources whose nodes have escaped.
    pub escaped: HashSet<Source>,
    work: usize,
}

impl<'a> Analysis<'a> {
    pub fn new(
        module: &'a Module,
        supplied: &'a [(Name, Sequence)],
        context: Source,
        navigated: bool,
    ) -> Self {
        let settings = module.functions.iter().map(|function| &function.settings);
        let mut settings =
            settings.chain(module.globals.iter().map(|global| &global.settings)).chain([&module.settings]);
        Self {
            module,
            pattern: Pattern::default(),
            vars: HashMap::new(),
            globals: HashMap::new(),
            supplied,
            context,
            entered: Vec::new(),
            opaque: HashSet::new(),
            by_code_points: settings
                .all(|settings| matches!(settings.statics.default_collation, Collation::Codepoint)),
            climbs: navigated || functions::climbs(module),
            met: Vec::new(),
            escaped: HashSet::new(),
            work: 0,
        }
    }

    pub fn gave_up(&self) -> bool {
        self.work > MAX_WORK || self.pattern.len() > MAX_PLACES
    }

    pub fn body(&mut self) -> Value {
        let focus = self.first_focus();
        self.value(&self.module.body, &focus)
    }

    fn first_focus(&mut self) -> Value {
        const CONTEXT: GlobalId = GlobalId(u32::MAX);
        if let Some(known) = self.globals.get(&CONTEXT) {
            return known.clone();
        }
        let mut focus = Value::at([self.pattern.root(self.context.clone())]);
        self.globals.insert(CONTEXT, focus.clone());
        if let Some(value) = &self.module.context_item.value {
            // The initialiser may use variables that are analysed before the focus is known.
            let value = self.value(value, &Value::default());
            self.need(&value, Need::Node);
            focus = focus.join(value);
            self.globals.clear();
        }
        self.module.context_item.types.iter().for_each(|ty| self.check(&focus, Some(ty)));
        self.globals.insert(CONTEXT, focus.clone());
        focus
    }

    pub fn need(&mut self, value: &Value, need: Need) {
        value.places.iter().for_each(|&place| self.pattern.need(place, need));
        // As a value, false is a result, which one more node takes away.
        if need == Need::Whole {
            value.flips.iter().for_each(|&place| self.pattern.count(place));
        }
    }

    /// Records a use in which more items can give fewer results.
    pub fn count(&mut self, value: &Value) {
        value.grows.iter().for_each(|&place| self.pattern.count(place));
    }

    pub fn is_call(&self, place: Place) -> bool {
        matches!(self.pattern.source(place), Source::Call(_))
    }

    /// The nodes go where they are not followed, so all that the query could reach from them is needed.
    pub fn escape(&mut self, value: &Value) {
        self.escaped.extend(self.sources_of(value));
        self.need(value, Need::Whole);
        if self.climbs {
            let tops = self.tops(value);
            self.need(&tops, Need::Whole);
        }
    }

    pub fn tops(&mut self, value: &Value) -> Value {
        self.need(value, Need::Node);
        let mut tops = value.trace();
        for &place in &value.places {
            let top = self.pattern.top(place);
            tops.places.insert(top);
            if self.is_call(top) {
                tops.places.extend(self.pattern.add(top, Selector::child(Label::any())));
            }
        }
        tops
    }

    /// Matches a value against a declared type, or converts it.
    pub fn check(&mut self, value: &Value, ty: Option<&SequenceType>) {
        match ty.filter(|ty| !ty.is_any()).map(|ty| &ty.item) {
            None => {}
            Some(ItemType::Atomic(_) | ItemType::Node(NodeTest::Document(Some(_)))) => {
                self.need(value, Need::Whole)
            }
            Some(_) => self.need(value, Need::Node),
        }
    }

    /// Evaluates an expression of which `need` is used, and returns its trace.
    pub fn used(&mut self, expr: &Expr, focus: &Value, need: Need) -> Value {
        let value = self.value(expr, focus);
        self.need(&value, need);
        value.trace()
    }

    /// As [`Self::used`], where more items can give fewer results.
    pub fn counted(&mut self, expr: &Expr, focus: &Value, need: Need) -> Value {
        let trace = self.used(expr, focus, need);
        self.count(&trace);
        trace
    }

    /// The items of a source whose root stands above them.
    pub fn items(&mut self, source: Source) -> Value {
        let root = self.pattern.root(source);
        let items = Value::at(self.pattern.add(root, Selector::child(Label::any())));
        Value { grows: items.places.clone(), ..items }
    }

    pub fn global_constants(&self, id: GlobalId) -> Option<Vec<Atomic>> {
        let global = self.module.global(id);
        let value = match (self.supplied.iter().find(|(name, _)| *name == global.name), &global.value) {
            (Some((_, value)), _) if global.external && value.len() <= MAX_CONSTANTS => value.clone(),
            (_, Some(Expr { kind: ExprKind::Literal(value), .. })) if !global.external => {
                value.clone().into()
            }
            _ => return None,
        };
        let value = global.ty.as_ref().map_or(Ok(value.clone()), |ty| ty.coerce(value)).ok()?;
        value.atomize().ok()?.iter().map(|item| item.as_atomic().cloned()).collect()
    }

    fn global(&mut self, id: GlobalId) -> Value {
        if let Some(known) = self.globals.get(&id) {
            return known.clone();
        }
        // A variable that is met again while it is defined is an error when the query runs.
        self.globals.insert(id, Value::default());
        let global = self.module.global(id);
        let focus = self.first_focus();
        let mut value = global.value.as_ref().map(|value| self.value(value, &focus)).unwrap_or_default();
        if global.external && !self.supplied.iter().any(|(name, _)| *name == global.name) {
            value = value.join(Value::at([self.pattern.root(Source::Variable(global.name.clone()))]));
        }
        self.check(&value, global.ty.as_ref());
        value.constants = self.global_constants(id);
        self.globals.insert(id, value.clone());
        value
    }

    pub fn value(&mut self, expr: &Expr, focus: &Value) -> Value {
        self.work += 1 + focus.places.len();
        if self.gave_up() { Value::default() } else { recurse(|| self.form(expr, focus)) }
    }

    /// Joins what `each` gives for every subexpression.
    fn parts(&mut self, expr: &Expr, mut each: impl FnMut(&mut Self, &Expr) -> Value) -> Value {
        expr.children().into_iter().fold(Value::default(), |all, part| all.join(each(self, part)))
    }

    fn form(&mut self, expr: &Expr, focus: &Value) -> Value {
        use ExprKind as K;
        match &expr.kind {
            K::Literal(_) => Value { constants: self.constants(expr), ..Value::default() },
            K::Sequence(_) => {
                Value { constants: self.constants(expr), ..self.parts(expr, |me, e| me.value(e, focus)) }
            }
            K::Var(id) => self.vars.get(id).cloned().unwrap_or_default(),
            K::Global(id) => self.global(*id),
            K::Receive(channel) => Value::at([self.pattern.root(Source::Channel(channel.clone()))]),
            K::ContextItem => focus.clone(),
            K::Root => self.tops(focus),
            K::Map(first, last) => self.path_value(expr, first, last, focus),
            K::Path(first, last) => {
                let found = self.path_value(expr, first, last, focus);
                self.meet(found)
            }
            K::Step { axis, test, predicates } => {
                let found = self.step(focus, *axis, test);
                predicates.iter().fold(found, |found, predicate| self.filter(found, predicate))
            }
            K::Filter(base, predicate) => {
                let base = self.value(base, focus);
                self.filter(base, predicate)
            }
            K::Binary(BinaryOp::Union, ..) => {
                let both = self.parts(expr, |me, e| me.value(e, focus));
                self.meet(both)
            }
            K::Binary(BinaryOp::Is | BinaryOp::Precedes | BinaryOp::Follows, ..) => {
                let both = self.parts(expr, |me, e| me.value(e, focus));
                self.need(&both, Need::Node);
                self.meet(both).trace()
            }
            K::Binary(op @ (BinaryOp::Intersect | BinaryOp::Except), a, b) => {
                let (kept, other) = (self.value(a, focus), self.value(b, focus));
                let both = self.meet(kept.clone().join(other.clone()));
                self.need(&both, Need::Node);
                if *op == BinaryOp::Except {
                    self.count(&other);
                }
                kept.join(other.trace())
            }
            K::Binary(BinaryOp::And | BinaryOp::Or, ..) => {
                self.parts(expr, |me, e| me.used(e, focus, Need::Node)).truth()
            }
            K::Binary(BinaryOp::General(_), ..) => {
                self.parts(expr, |me, e| me.used(e, focus, Need::Whole)).truth()
            }
            K::Binary(..) | K::Unary { .. } | K::Cast(..) | K::Element(_) | K::Document(_) => {
                self.parts(expr, |me, e| me.used(e, focus, Need::Whole))
            }
            K::Castable(..)
            | K::Attribute(..)
            | K::Text(_)
            | K::Comment(_)
            | K::Pi(..)
            | K::Namespace(..) => self.parts(expr, |me, e| me.counted(e, focus, Need::Whole)),
            K::InstanceOf(operand, ty) | K::Treat(operand, ty) => {
                let value = self.value(operand, focus);
                self.need(&value, Need::Node);
                self.check(&value, Some(ty));
                if matches!(expr.kind, K::Treat(..)) {
                    return value;
                }
                self.count(&value);
                value.trace()
            }
            K::If(test, then, otherwise) => {
                let test = self.used(test, focus, Need::Node);
                if !matches!(&otherwise.kind, K::Sequence(members) if members.is_empty()) {
                    self.count(&test);
                }
                test.join(self.value(then, focus)).join(self.value(otherwise, focus))
            }
            K::Switch { operand, cases, default } => {
                let tests = [&**operand].into_iter().chain(cases.iter().flat_map(|case| &case.values));
                let tests = tests
                    .fold(Value::default(), |all, test| all.join(self.counted(test, focus, Need::Whole)));
                let bodies = cases.iter().map(|case| &case.body).chain([&**default]);
                bodies.fold(tests, |all, body| all.join(self.value(body, focus)))
            }
            K::Typeswitch { operand, cases } => {
                let value = self.value(operand, focus);
                self.need(&value, Need::Node);
                self.count(&value);
                cases.iter().fold(value.trace(), |all, case| {
                    case.types.iter().for_each(|ty| self.check(&value, Some(ty)));
                    self.vars.extend(case.var.map(|var| (var, value.clone())));
                    all.join(self.value(&case.body, focus))
                })
            }
            K::Try { .. } => self.parts(expr, |me, e| {
                // An error that is caught is an answer, so no item of the body may be skipped.
                let value = me.value(e, focus);
                me.need(&value, Need::Node);
                value
            }),
            K::Flwor { clauses, ret } => self.flwor(clauses, ret, focus),
            K::Quantified { every, var, source, test } => self.quantified(*every, var, source, test, focus),
            K::Call(callee, args) => self.call(callee, args, focus),
            K::FunctionRef(callee, _) => self.reference(callee, expr.uses_focus(), focus),
            K::Lambda(lambda) => {
                let result = self.value(&lambda.body, &Value::default());
                self.escape(&result);
                result.trace()
            }
            K::Lookup(..) => self.parts(expr, |me, e| me.used(e, focus, Need::Whole)),
            K::Apply(..)
            | K::Partial(..)
            | K::NewMap(_)
            | K::SquareArray(_)
            | K::CurlyArray(_)
            | K::Update(_)
            | K::Copy { .. } => self.parts(expr, |me, e| {
                let value = me.value(e, focus);
                me.escape(&value);
                me.count(&value);
                value.trace()
            }),
        }
    }

    fn path_value(&mut self, path: &Expr, first: &Expr, last: &Expr, focus: &Value) -> Value {
        // `a//b` is one descendant edge.
        if let (ExprKind::Path(..), ExprKind::Path(start, step)) = (&path.kind, &first.kind)
            && let ExprKind::Step { axis: axis @ (Axis::Child | Axis::Attribute), test, predicates } =
                &last.kind
            && step.is_any_depth()
        {
            let kinds = if *axis == Axis::Child { Label::content() } else { Label::of(&[Kind::Attribute]) };
            let selector = anywhere(Label::of_test(test).intersect(&kinds));
            let start = self.value(start, focus);
            let found =
                Value::at(start.places.iter().filter_map(|&place| self.pattern.add(place, selector.clone())));
            let found = Value { grows: found.places.clone(), ..found };
            return predicates
                .iter()
                .fold(found, |found, predicate| self.filter(found, predicate))
                .join(start.trace());
        }
        let first = self.value(first, focus);
        if last.uses_position() {
            self.count(&first);
        }
        if last.uses_position() || !Subject::Focus.leads(last) {
            self.need(&first, Need::Node);
        }
        self.value(last, &first.item()).join(first.trace())
    }

    pub fn step(&mut self, from: &Value, axis: Axis, test: &NodeTest) -> Value {
        let label = Label::of_test(test);
        let found = Value::at(from.places.iter().flat_map(|&place| self.pattern.axis(place, axis, &label)));
        if matches!(test, NodeTest::Document(Some(_))) {
            self.need(&found, Need::Whole);
        }
        let fixed = matches!(axis, Axis::SelfNode | Axis::Parent | Axis::Ancestor | Axis::AncestorOrSelf);
        Value { grows: if fixed { BTreeSet::new() } else { found.places.clone() }, ..found }
            .join(from.trace())
    }

    /// Those of the nodes that pass the conditions.
    pub fn narrow(&mut self, value: &Value, conditions: &[Condition]) -> Value {
        let any = Label::any();
        Value::at(value.places.iter().filter_map(|&place| self.pattern.narrow(place, &any, conditions)))
            .join(value.trace())
    }

    fn filter(&mut self, base: Value, predicate: &Expr) -> Value {
        let positional = is_positional(predicate);
        if positional {
            self.need(&base, Need::Node);
            self.count(&base);
        }
        // What the predicate reads is needed only of the nodes that are kept.
        let kept = self.narrow(&base, &[Condition::Never]).item();
        let test = self.used(predicate, &kept, Need::Node);
        let conditions = if positional { Vec::new() } else { self.conditions(predicate, Subject::Focus) };
        self.narrow(&base, &conditions).join(test)
    }
}
