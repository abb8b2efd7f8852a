//! The analysis of function calls. A built-in function that is not listed here lets its arguments escape.

use std::collections::HashSet;

use axml_syntax::{Axis, Callee, Expr, ExprKind, FunctionId, Module};
use axml_tree::Name;
use axml_xdm::{Atomic, ItemType, NodeTest, Str, ns};

use super::Source;
use super::expression::{Analysis, Value};
use super::pattern::Need;

/// What a function of the `fn` namespace does with the nodes of its first argument.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Role {
    /// Opens a document.
    Doc,
    Collection,
    /// Hands them on, whatever the others are.
    Pass,
    /// Hands on some, by position or number.
    Pick,
    /// Hands on some, in document order.
    Sort,
    /// Turns their identity into a value.
    Identify,
    /// Asks whether there is one.
    Exists,
    /// Counts them, or reads their names.
    Shallow,
    /// Gives a value for each.
    Values,
    Root,
    /// Reads an inherited `xml:` attribute.
    Inherited(&'static str),
    /// Reads anything in their trees.
    Roam,
    Other,
}

fn role(name: &Name) -> Role {
    if name.uri() != ns::FN {
        return Role::Other;
    }
    match name.local() {
        "doc" => Role::Doc,
        "collection" => Role::Collection,
        "reverse" | "unordered" => Role::Pass,
        "head" | "tail" | "subsequence" | "remove" | "zero-or-one" | "one-or-more" | "exactly-one" => {
            Role::Pick
        }
        "innermost" | "outermost" => Role::Sort,
        "generate-id" => Role::Identify,
        "exists" | "boolean" => Role::Exists,
        "count" | "empty" | "not" | "name" | "local-name" | "namespace-uri" | "node-name" | "nilled"
        | "document-uri" | "in-scope-prefixes" => Role::Shallow,
        "data" | "distinct-values" => Role::Values,
        "root" => Role::Root,
        "base-uri" => Role::Inherited("base"),
        "lang" => Role::Inherited("lang"),
        "path" | "id" | "idref" | "element-with-id" | "function-lookup" => Role::Roam,
        _ => Role::Other,
    }
}

/// Whether anything in the module can leave the subtree of a node.
pub(super) fn climbs(module: &Module) -> bool {
    let outermost: HashSet<_> = module.body.walk_same_focus().map(std::ptr::from_ref).collect();
    module.roots().flat_map(Expr::walk).any(|expr| match &expr.kind {
        // The focus of the body is a root already.
        ExprKind::Root => !outermost.contains(&std::ptr::from_ref(expr)),
        ExprKind::Update(_) => true,
        ExprKind::Step { axis, .. } => {
            axis.is_reverse() || matches!(axis, Axis::Following | Axis::FollowingSibling)
        }
        _ => expr
            .standard_function()
            .is_some_and(|(name, _)| matches!(role(name), Role::Root | Role::Inherited(_) | Role::Roam)),
    })
}

fn is_call(name: &Name) -> bool {
    name.uri() == ns::AXML && name.local() == "call"
}

/// The text of a value that is one known string.
fn written(value: Option<&Value>) -> Option<Str> {
    match value?.constants.as_deref()? {
        [Atomic::String(text) | Atomic::Untyped(text)] => Some(text.clone()),
        _ => None,
    }
}

impl Analysis<'_> {
    pub fn call(&mut self, callee: &Callee, args: &[Expr], focus: &Value) -> Value {
        match callee {
            Callee::Builtin(name) if is_call(name) => self.service(args, focus),
            Callee::Builtin(name) => {
                let args = args.iter().map(|arg| self.value(arg, focus)).collect();
                self.builtin(name, args, focus)
            }
            Callee::User(id) => {
                let args = args.iter().map(|arg| self.value(arg, focus)).collect();
                self.user(*id, args)
            }
            Callee::Constructor(_) => {
                args.iter().fold(Value::default(), |all, arg| all.join(self.used(arg, focus, Need::Whole)))
            }
        }
    }

    /// `axml:call`. Its parameters are copied, so nothing above them is needed.
    fn service(&mut self, args: &[Expr], focus: &Value) -> Value {
        let name = args.first().map(|name| self.value(name, focus));
        let params = args.iter().skip(1).flat_map(|params| match params.kind {
            ExprKind::NewMap(_) => params.children(),
            _ => vec![params],
        });
        let inputs =
            params.fold(name.clone().unwrap_or_default(), |all, param| all.join(self.value(param, focus)));
        self.need(&inputs, Need::Whole);
        self.count(&inputs);
        self.items(Source::Call(written(name.as_ref()))).join(inputs.trace())
    }

    fn builtin(&mut self, name: &Name, mut args: Vec<Value>, focus: &Value) -> Value {
        let builtin = axml_functions::lookup(name, args.len());
        if builtin.is_none_or(|builtin| builtin.flags.item) {
            args.push(focus.clone());
        }
        let all = args.iter().cloned().fold(Value::default(), Value::join);
        let role = role(name);
        if !matches!(role, Role::Pass | Role::Exists | Role::Values | Role::Doc | Role::Collection) {
            self.count(&all);
        }
        let (first, rest) =
            args.split_first().map_or((Value::default(), &[][..]), |(first, rest)| (first.clone(), rest));
        if role != Role::Other {
            rest.iter().for_each(|arg| self.need(arg, Need::Whole));
        }
        let result = match role {
            Role::Doc | Role::Collection => {
                self.need(&first, Need::Whole);
                let source = written(args.first()).map(if role == Role::Doc {
                    Source::Doc
                } else {
                    Source::Collection
                });
                Value::at([self.pattern.root(source.unwrap_or(Source::AnyDocument))])
            }
            Role::Pass => first,
            Role::Pick => {
                self.need(&first, Need::Node);
                first
            }
            Role::Sort => {
                self.need(&first, Need::Node);
                self.meet(first)
            }
            Role::Identify => {
                self.need(&first, Need::Node);
                self.escaped.extend(self.sources_of(&first));
                Value::default()
            }
            Role::Exists | Role::Shallow => {
                self.need(&first, Need::Node);
                Value::default()
            }
            Role::Values => {
                self.need(&first, Need::Whole);
                Value::default()
            }
            Role::Root => self.tops(&first),
            Role::Inherited(local) => {
                self.need(&first, if args.len() > 1 { Need::Whole } else { Need::Node });
                let holders = self.step(&all, Axis::AncestorOrSelf, &NodeTest::Any);
                let test = NodeTest::Attribute(Some(Name::new("xml", ns::XML, local)), None);
                let attributes = self.step(&holders, Axis::Attribute, &test);
                self.need(&attributes, Need::Whole);
                Value::default()
            }
            Role::Roam => {
                self.escape(&all);
                if name.local() == "function-lookup" {
                    self.anything();
                }
                Value::default()
            }
            Role::Other => {
                // Every higher-order function of the library has a result of another type.
                let keeps_none =
                    builtin.is_some_and(|builtin| matches!(builtin.result().item, ItemType::Atomic(_)));
                if keeps_none {
                    self.need(&all, Need::Whole)
                } else {
                    self.escape(&all)
                }
                Value::default()
            }
        };
        result.join(if role == Role::Exists { all.truth() } else { all.trace() })
    }

    fn user(&mut self, id: FunctionId, args: Vec<Value>) -> Value {
        let lambda = &self.module.function(id).lambda;
        if self.entered.contains(&id) {
            let all = args.into_iter().fold(Value::default(), Value::join);
            self.escape(&all);
            self.count(&all);
            return self.opaque_body(id).join(all.trace());
        }
        for (param, mut arg) in lambda.params.iter().zip(args) {
            self.check(&arg, param.ty.as_ref());
            arg.constants = arg.constants.filter(|_| param.ty.is_none());
            self.vars.insert(param.id, arg);
        }
        self.entered.push(id);
        let result = self.value(&lambda.body, &Value::default());
        self.entered.pop();
        self.check(&result, lambda.result.as_ref());
        Value { constants: None, ..result }
    }

    /// Analyses a function for arguments that have escaped, and lets its result escape.
    fn opaque_body(&mut self, id: FunctionId) -> Value {
        if !self.opaque.insert(id) {
            return Value::default();
        }
        let lambda = &self.module.function(id).lambda;
        let outer = std::mem::take(&mut self.vars);
        self.entered.push(id);
        let result = self.value(&lambda.body, &Value::default());
        self.entered.pop();
        self.vars = outer;
        self.escape(&result);
        result.trace()
    }

    /// A function item, which may be applied to anything.
    pub fn reference(&mut self, callee: &Callee, uses_focus: bool, focus: &Value) -> Value {
        if uses_focus {
            self.escape(focus);
        }
        match callee {
            Callee::User(id) => return self.opaque_body(*id),
            Callee::Builtin(name) if is_call(name) || matches!(role(name), Role::Doc | Role::Collection) => {
                self.open_all()
            }
            Callee::Builtin(name) if name.local() == "function-lookup" => self.anything(),
            _ => {}
        }
        Value::default()
    }

    fn open_all(&mut self) {
        let roots =
            Value::at([Source::AnyDocument, Source::Call(None)].map(|source| self.pattern.root(source)));
        self.escape(&roots);
    }

    /// Any function of the query or the library may be applied.
    fn anything(&mut self) {
        self.open_all();
        (0..self.module.functions.len()).for_each(|index| drop(self.opaque_body(FunctionId(index as u32))));
    }
}
