//! The checked tree back to text.
//!
//! Printed text parses, as a fragment, to a query of the same meaning. Every name is written so
//! that it expands to itself, each variable gets a name of its own, and strings are escaped.

mod clauses;
mod expr;
mod names;
mod nodes;
mod prolog;

use std::sync::Arc;

use axml_tree::Name;
use axml_xdm::{StaticContext, Str};
use foldhash::{HashMap, HashSet};

use crate::precedence::Precedence;
use crate::{Expr, ExprKind, Module, Settings, VarId};
use prolog::Needs;

struct Printer<'a> {
    module: &'a Module,
    out: String,
    /// The text is for people: variables keep their written names, and prefixes go unchecked.
    brief: bool,
    /// The namespaces that the text so far has in scope.
    scope: StaticContext,
    locals: HashMap<VarId, Name>,
    /// Each name that a variable has been given.
    taken: HashSet<Name>,
    /// By id. They differ from the declared names only where two modules used one name.
    global_names: Vec<Name>,
    function_names: Vec<Name>,
}

/// The whole query, with the code of its libraries in place of their imports.
pub fn print(module: &Module) -> String {
    let mut printer = Printer::new(module, false);
    printer.prolog(&Needs::all(module), &module.settings);
    for (name, value) in &module.options {
        printer.put("declare option ").eqname(name).put(" ").string(value).put(";\n");
    }
    printer.expr(&module.body, Precedence::Single);
    whole(printer.out)
}

/// A query with `expr` as its body, and the parts of the prolog that this needs. Each local
/// variable that `expr` does not bind is declared external, under its [`free_name`].
pub fn print_expr(module: &Module, expr: &Expr) -> String {
    let mut printer = Printer::new(module, false);
    let free = expr.free_vars();
    for &id in &free {
        printer.taken.insert(free_name(module, id));
        printer.locals.insert(id, free_name(module, id));
    }
    printer.prolog(&Needs::of(module, expr), &settings_at(module, expr));
    for id in free {
        printer.put("declare variable ").var(id).put(" external;\n");
    }
    printer.expr(expr, Precedence::Single);
    whole(printer.out)
}

/// A name may begin with U+FEFF, which at the start of a text would be taken for a byte order mark.
fn whole(query: String) -> String {
    if query.starts_with('\u{feff}') { format!(" {query}") } else { query }
}

/// The name of the external variable that stands for a free local one in [`print_expr`].
pub fn free_name(module: &Module, id: VarId) -> Name {
    let mut local = format!("{}_{}", module.var_name(id).local(), id.0);
    while module.globals.iter().any(|global| global.name.local().starts_with(&local)) {
        local.push('_');
    }
    Name::local_only(&local)
}

/// The expression on one line, for people to read.
pub fn display(module: &Module, expr: &Expr) -> String {
    let mut printer = Printer::new(module, true);
    printer.expr(expr, Precedence::Single);
    printer.out
}

/// The main module's settings, with the namespaces of the tags that `expr` was written inside.
fn settings_at(module: &Module, expr: &Expr) -> Arc<Settings> {
    let mut settings = module.settings.clone();
    let encloses = |outer: &&Expr| outer.span.start < expr.span.start && expr.span.end < outer.span.end;
    for outer in module.roots().flat_map(Expr::walk).filter(encloses) {
        if let ExprKind::Element(element) = &outer.kind {
            for (prefix, uri) in &element.namespaces {
                bind(Arc::make_mut(&mut Arc::make_mut(&mut settings).statics), prefix, uri);
            }
        }
    }
    settings
}

fn bind(scope: &mut StaticContext, prefix: &str, uri: &str) {
    match prefix {
        "" => scope.default_element_namespace = uri.into(),
        _ => scope.namespaces.push((Str::from(prefix), uri.into())),
    }
}

/// The name, or if that is taken, the name with a suffix that makes it new.
fn distinct(name: &Name, suffix: usize, mut is_new: impl FnMut(&Name) -> bool) -> Name {
    let mut name = name.clone();
    while !is_new(&name) {
        name = Name::new(name.prefix(), name.uri(), &format!("{}.{suffix}", name.local()));
    }
    name
}

impl<'a> Printer<'a> {
    fn new(module: &'a Module, brief: bool) -> Self {
        let mut taken = HashSet::default();
        let mut global_names: Vec<_> = module.globals.iter().map(|global| global.name.clone()).collect();
        let mut function_names: Vec<_> =
            module.functions.iter().map(|function| function.name.clone()).collect();
        // Names that can be used from outside are given out first.
        for first in [true, false] {
            for (index, global) in
                module.globals.iter().enumerate().filter(|(_, global)| global.external == first)
            {
                global_names[index] = distinct(&global.name, index, |name| taken.insert(name.clone()));
            }
        }
        let mut signatures = HashSet::default();
        for first in [true, false] {
            for (index, function) in module.functions.iter().enumerate().filter(|(_, f)| f.visible == first) {
                let arity = function.lambda.params.len();
                function_names[index] =
                    distinct(&function.name, index, |name| signatures.insert((name.clone(), arity)));
            }
        }
        let scope = StaticContext::clone(&module.settings.statics);
        Printer {
            module,
            out: String::new(),
            brief,
            scope,
            locals: HashMap::default(),
            taken,
            global_names,
            function_names,
        }
    }

    fn put(&mut self, text: &str) -> &mut Self {
        self.out.push_str(text);
        self
    }

    /// Prints each thing, with `separator` between.
    fn each<T>(
        &mut self,
        things: impl IntoIterator<Item = T>,
        separator: &str,
        mut print: impl for<'p> FnMut(&'p mut Self, T) -> &'p mut Self,
    ) -> &mut Self {
        for (index, thing) in things.into_iter().enumerate() {
            print(self.put(if index > 0 { separator } else { "" }), thing);
        }
        self
    }
}
