//! Turns a rewritten module into operators.

mod anchored;
mod calls;
mod compare;
mod construct;
mod expr;
mod flwor;
mod join;
mod limit;
mod path;
mod scope;
mod split;
mod statistic;

use std::sync::Arc;

use axml_syntax::{Expr, Module, Settings};
use axml_xdm::{Collation, Result, StaticContext, Str};
use scope::Scope;

use crate::analysis::{Purities, Results};
use crate::runtime::{Body, Program};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Mode {
    Optimised,
    /// With no join, index or cache.
    Literal,
    /// Optimised, and stepping over unanswered calls. See [`crate::ahead`].
    Scouting,
}

struct Compiler<'m> {
    module: &'m Module,
    mode: Mode,
    /// In a scout, whether all of the current expression's items are wanted.
    patient: bool,
    purities: Purities,
    results: Results<'m>,
    settings: &'m Settings,
    /// With the namespaces of the enclosing constructors.
    statics: Arc<StaticContext>,
    /// What those constructors declare, outermost first.
    declared: Vec<(Str, Str)>,
    scope: Scope,
    shared_cells: usize,
    /// How many expressions enclose the one being compiled.
    depth: usize,
    /// The lines of an explanation, if one is wanted.
    notes: Option<Vec<String>>,
}

struct Compiled {
    main: Body,
    functions: Vec<Arc<crate::ops::function::Code>>,
    globals: Vec<Option<Body>>,
    context_item: Option<Body>,
}

pub fn program(module: Module, mode: Mode) -> Result<Program> {
    let mut compiler = Compiler { mode, patient: mode == Mode::Scouting, ..Compiler::new(&module) };
    let (Compiled { main, functions, globals, context_item }, shared_cells) =
        (compiler.all()?, compiler.shared_cells);
    Ok(Program {
        module,
        main,
        functions,
        globals,
        context_item,
        shared_cells,
        for_scouts: Default::default(),
    })
}

pub fn explain(module: &Module) -> String {
    let mut compiler = Compiler { notes: Some(Vec::new()), ..Compiler::new(module) };
    match compiler.all() {
        Ok(_) => compiler.notes.unwrap_or_default().iter().flat_map(|line| [line, "\n"]).collect(),
        Err(error) => error.to_string(),
    }
}

impl<'m> Compiler<'m> {
    fn new(module: &'m Module) -> Self {
        Self {
            module,
            mode: Mode::Optimised,
            patient: false,
            purities: Purities::of_functions(module),
            results: Results::of_functions(module),
            settings: &module.settings,
            statics: module.settings.statics.clone(),
            declared: Vec::new(),
            scope: Scope::default(),
            shared_cells: 0,
            depth: 0,
            notes: None,
        }
    }

    fn all(&mut self) -> Result<Compiled> {
        let module = self.module;
        let main = self.body(&module.body)?;
        let context_item = module.context_item.value.as_ref().map(|value| self.body(value)).transpose()?;
        let mut globals = Vec::new();
        for global in &module.globals {
            self.enter_module(&global.settings);
            let (notes, is_focus) =
                (self.notes.as_ref().map_or(0, Vec::len), crate::rewrite::names_focus(global));
            self.note(|_| format!("variable ${}", global.name));
            globals.push(global.value.as_ref().map(|value| self.body(value)).transpose()?);
            self.notes
                .iter_mut()
                .filter(|lines| is_focus || lines.len() == notes + 1)
                .for_each(|lines| lines.truncate(notes));
        }
        let mut functions = Vec::new();
        for function in &module.functions {
            self.enter_module(&function.settings);
            self.note(|_| format!("function {}#{}", function.name, function.lambda.params.len()));
            functions.push(self.function(Some(function.name.clone()), &function.lambda, &[])?);
        }
        Ok(Compiled { main, functions, globals, context_item })
    }

    fn enter_module(&mut self, settings: &'m Settings) {
        (self.settings, self.statics) = (settings, settings.statics.clone());
    }

    fn body(&mut self, expr: &Expr) -> Result<Body> {
        self.scope = Scope::default();
        let op = self.expr(expr)?;
        Ok(Body { op, layout: self.scope.layout })
    }

    fn optimises(&self) -> bool {
        self.mode != Mode::Literal
    }

    /// Compiles an operand of which only the first items may be wanted, if `partly` is set.
    fn wanted<T>(&mut self, partly: bool, compile: impl FnOnce(&mut Self) -> T) -> T {
        let patient = self.patient;
        self.patient &= !partly;
        let code = compile(self);
        self.patient = patient;
        code
    }

    fn collation(&self, uri: &Option<Str>) -> Result<Collation> {
        uri.as_ref()
            .map_or_else(|| Ok(self.statics.default_collation.clone()), |uri| Collation::resolve(uri, None))
    }

    /// Adds a line to the explanation. `line` is handed a way to show expressions.
    fn note(&mut self, line: impl FnOnce(&dyn Fn(&Expr) -> String) -> String) {
        if let Some(notes) = &mut self.notes {
            let show = |expr: &Expr| {
                axml_syntax::display(self.module, expr)
                    .replace("$//", "/")
                    .replace("$/", "/")
                    .replace("$.", ".")
            };
            notes.push("  ".repeat(self.scope.open_loops()) + &line(&show));
        }
    }
}
