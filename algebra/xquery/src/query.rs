//! The entry points: check a text, compile it, run it.

use std::sync::Arc;

use axml_functions::output::Output;
use axml_functions::{Host, NoHost};
use axml_syntax::{Library, Module, Options};
use axml_tree::Name;
use axml_xdm::{Error, Item, Result, Sequence};

use crate::compile::{self, Mode};
use crate::ops::content::Content;
use crate::runtime::{Control, Program, Run};
use crate::update::{self, Updated};

struct Builtins;

impl Library for Builtins {
    fn contains(&self, name: &Name, arity: usize) -> bool {
        axml_functions::lookup(name, arity).is_some()
    }

    fn all(&self) -> Vec<(Name, usize)> {
        axml_functions::all().iter().map(|builtin| (builtin.name.clone(), builtin.arity)).collect()
    }
}

/// Parses a query and raises its static errors.
pub fn check(text: &str, options: &Options) -> Result<Module> {
    axml_syntax::parse(text, options, &Builtins)
}

/// What one evaluation is given.
#[derive(Clone)]
pub struct Inputs {
    pub host: Arc<dyn Host>,
    /// The initial context item.
    pub context: Option<Item>,
    /// Values of external variables. Untyped ones are cast to the declared type.
    pub variables: Vec<(Name, Sequence)>,
    pub control: Control,
}

impl Default for Inputs {
    fn default() -> Self {
        Self { host: Arc::new(NoHost), context: None, variables: Vec::new(), control: Control::default() }
    }
}

/// A compiled query. It holds no data, so it can run many times and on several threads at once.
///
/// ```
/// use axml_xquery::{Inputs, Options, Query, check};
///
/// let query = Query::compile(&check("sum(1 to 4)", &Options::default())?)?;
/// assert_eq!(query.evaluate(Inputs::default())?.atomize_one()?.to_string(), "10");
/// # Ok::<(), axml_xdm::Error>(())
/// ```
#[derive(Clone)]
pub struct Query(Arc<Program>);

impl Query {
    /// Optimises and compiles a checked query.
    pub fn compile(module: &Module) -> Result<Self> {
        let mut module = module.clone();
        crate::rewrite::rewrite(&mut module);
        Ok(Self(Arc::new(compile::program(module, Mode::Optimised)?)))
    }

    /// Compiles a query to loops as they are written, with no join, index or cache. This is the
    /// reference that [`Self::compile`] is tested against.
    pub fn compile_literally(module: &Module) -> Result<Self> {
        Ok(Self(Arc::new(compile::program(module.clone(), Mode::Literal)?)))
    }

    /// The patterns, joins and tuple operators that were chosen, one a line.
    pub fn explain(&self) -> String {
        compile::explain(&self.0.module)
    }

    /// Whether this is an update, to be run by [`Self::update`].
    pub fn is_updating(&self) -> bool {
        self.0.module.updating
    }

    /// The whole result. A function item in it can no longer be called.
    pub fn evaluate(&self, inputs: Inputs) -> Result<Sequence> {
        self.start_reading(inputs)?.enter(&self.0.main, |op, cx| op.eval(cx))
    }

    /// Hands each item of the result to `output` as soon as it is known.
    pub fn run(&self, inputs: Inputs, output: &mut dyn Output) -> Result<()> {
        let run = self.start_reading(inputs)?;
        output.declare(&self.0.module.options, &self.0.module.settings.statics)?;
        run.enter(&self.0.main, |op, cx| op.emit(cx, &mut Content::of_result(output)))
    }

    /// Evaluates an update, and gives the new version of each document that it changes.
    pub fn update(&self, inputs: Inputs) -> Result<Vec<Updated>> {
        self.update_observed(inputs, |_| None)
    }

    /// As [`Self::update`]. For each tree that changes, `observer` may give one to show the new pages to.
    pub fn update_observed(
        &self,
        inputs: Inputs,
        observer: impl FnMut(&axml_tree::Document) -> Option<axml_tree::PageObserver>,
    ) -> Result<Vec<Updated>> {
        let run = Run::start(&self.0, inputs)?;
        if !run.enter(&self.0.main, |op, cx| op.eval(cx))?.is_empty() {
            let error = Error::new("XUST0002", "this is a query, not an update");
            return Err(error.with_hint("an update uses insert, delete, replace or rename"));
        }
        update::apply(run.swap_pending(Vec::new()), observer)
    }

    fn start_reading(&self, inputs: Inputs) -> Result<Arc<Run>> {
        if self.is_updating() {
            let error =
                Error::new("XUST0001", "a query cannot change documents").at(self.0.module.body.span.clone());
            return Err(error.with_hint(
                "send it with `axml update`, or change a copy with `copy ... modify ... return`",
            ));
        }
        Run::start(&self.0, inputs)
    }
}
