//! A compiled module, and the state of one evaluation of it.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, OnceLock, PoisonError, Weak};

use axml_functions::{Host, Need};
use axml_syntax::Module;
use axml_tree::Name;
use axml_xdm::{Atomic, Error, Item, Moment, Result, Sequence, recurse};

use super::{BoxOp, Cell, Control, Cx, Focus, Frame, Layout, Lent, MAX_CALL_DEPTH, Op};
use crate::Inputs;
use crate::ahead::Pace;
use crate::compile::Mode;
use crate::ops::function::Code;
use crate::update::{Primitive, admit_edits};

/// An expression that has a frame of its own.
pub struct Body {
    pub op: BoxOp,
    pub layout: Layout,
}

/// The initialiser of a global variable, or of the context item.
pub type GlobalCode = Option<Body>;

pub struct Program {
    /// As rewritten.
    pub module: Module,
    pub main: Body,
    pub functions: Vec<Arc<Code>>,
    pub globals: Vec<GlobalCode>,
    pub context_item: GlobalCode,
    pub shared_cells: usize,
    /// The form that scouts run, compiled when a call first has to wait.
    pub for_scouts: OnceLock<Option<Arc<Program>>>,
}

impl Program {
    pub fn scout(&self) -> Option<&Arc<Program>> {
        let compile = || crate::compile::program(crate::ahead::prepare(&self.module), Mode::Scouting);
        self.for_scouts.get_or_init(|| compile().ok().map(Arc::new)).as_ref()
    }
}

/// A value that is computed when first needed, and may not need itself.
#[derive(Default)]
struct Lazy {
    value: OnceLock<Sequence>,
    begun: AtomicBool,
}

pub struct Run {
    pub program: Arc<Program>,
    pub host: Arc<dyn Host>,
    pub control: Control,
    pub cells: Vec<Mutex<Cell>>,
    /// What function items hold. It is weak, since globals and cells hold function items.
    pub this: Weak<Run>,
    /// Other than `Now` in a scout.
    pub need: Need,
    pub pace: Pace,
    pub memo: axml_functions::Memo,
    /// It runs ahead of another run, on another thread. See [`crate::parallel`].
    pub is_helper: bool,
    calls: AtomicUsize,
    given_context: Option<Item>,
    given_variables: Vec<(Name, Sequence)>,
    context: Lazy,
    globals: Vec<Lazy>,
    prolog_failed: AtomicBool,
    now: OnceLock<(Moment, i16)>,
    depth: AtomicUsize,
    pending: Mutex<Vec<Primitive>>,
}

impl Run {
    pub fn start(program: &Arc<Program>, inputs: Inputs) -> Result<Arc<Self>> {
        inputs.control.check()?;
        Ok(Arc::new_cyclic(|this| Self::new(program, inputs, this.clone())))
    }

    /// A second evaluation with the same inputs and clock.
    pub fn scout(&self, program: &Arc<Program>, need: Need) -> Arc<Self> {
        let (host, control) = (self.host.clone(), self.control.clone());
        let inputs = Inputs {
            host,
            control,
            context: self.given_context.clone(),
            variables: self.given_variables.clone(),
        };
        let now = (*self.clock()).into();
        Arc::new_cyclic(|this| Self { need, now, ..Self::new(program, inputs, this.clone()) })
    }

    /// A run that shares what this one has computed so far, and that `control` stops.
    pub fn helper(&self, control: Control, lend: impl Fn(Lent) -> Item) -> Self {
        let inputs = Inputs { host: self.host.clone(), control, ..Inputs::default() };
        let cell = |cell: &Mutex<Cell>| cell.lock().unwrap_or_else(PoisonError::into_inner).clone().into();
        let global = |global: &Lazy| {
            let item = global.value.get().and_then(Sequence::single);
            let value =
                item.map_or_else(|| global.value.clone(), |item| Sequence::from(lend(item.into())).into());
            Lazy { value, begun: false.into() }
        };
        Self {
            is_helper: true,
            cells: self.cells.iter().map(cell).collect(),
            globals: self.globals.iter().map(global).collect(),
            now: (*self.clock()).into(),
            depth: self.depth.load(Relaxed).into(),
            ..Self::new(&self.program, inputs, self.this.clone())
        }
    }

    /// Fails in a helper, before what only the main run may do.
    #[inline]
    pub fn unless_helping(&self) -> Result<()> {
        if self.is_helper { Err(crate::parallel::left_undone()) } else { Ok(()) }
    }

    pub fn count_call(&self) {
        self.calls.fetch_add(1, Relaxed);
    }

    pub fn calls(&self) -> usize {
        self.calls.load(Relaxed)
    }

    fn new(program: &Arc<Program>, inputs: Inputs, this: Weak<Self>) -> Self {
        Self {
            need: Need::Now,
            is_helper: false,
            pace: Pace::default(),
            memo: Default::default(),
            calls: 0.into(),
            program: program.clone(),
            host: inputs.host,
            control: inputs.control,
            cells: (0..program.shared_cells).map(|_| Mutex::default()).collect(),
            this,
            given_context: inputs.context,
            given_variables: inputs.variables,
            context: Lazy::default(),
            globals: program.globals.iter().map(|_| Lazy::default()).collect(),
            prolog_failed: false.into(),
            now: OnceLock::new(),
            depth: 0.into(),
            pending: Mutex::default(),
        }
    }

    /// Runs a body with the initial focus.
    pub fn enter<T>(&self, body: &Body, work: impl FnOnce(&dyn Op, &Cx) -> Result<T>) -> Result<T> {
        // The context item's own initialiser may read globals, which then have no focus.
        let is_being_made = self.context.begun.load(Relaxed) && self.context.value.get().is_none();
        let item = if is_being_made { None } else { self.context_item()?.single() };
        self.enter_at(body, item, work).map_err(|error| match is_being_made && error.is("XPDY0002") {
            true => Error::new("XQDY0054", "the context item depends on itself"),
            false => error,
        })
    }

    fn enter_at<T>(
        &self,
        body: &Body,
        item: Option<&Item>,
        work: impl FnOnce(&dyn Op, &Cx) -> Result<T>,
    ) -> Result<T> {
        let focus = item.map(|item| Focus { item: item.into(), position: 1, size: 1 });
        recurse(|| work(&*body.op, &Cx { run: self, frame: &Frame::new(body.layout), focus }))
    }

    fn force<'a>(&self, lazy: &'a Lazy, make: impl FnOnce() -> Result<Sequence>) -> Result<&'a Sequence> {
        if let Some(value) = lazy.value.get() {
            return Ok(value);
        }
        self.unless_helping()?;
        if lazy.begun.swap(true, Relaxed) {
            return Err(Error::new("XQDY0054", "the value of this variable depends on itself"));
        }
        let value = make().inspect_err(|_| lazy.begun.store(false, Relaxed))?;
        Ok(lazy.value.get_or_init(|| value))
    }

    fn context_item(&self) -> Result<&Sequence> {
        self.force(&self.context, || {
            let declared = &self.program.module.context_item;
            let value = match (&self.given_context, &self.program.context_item) {
                (Some(item), _) if !declared.fixed => item.clone().into(),
                (_, Some(body)) => self.enter(body, |op, cx| op.eval(cx))?,
                _ => return Ok(Sequence::empty()),
            };
            if value.len() == 1 && declared.types.iter().all(|ty| ty.matches(&value)) {
                return Ok(value);
            }
            Err(Error::new("XPTY0004", format!("{} cannot be the declared context item", value.describe())))
        })
    }

    #[inline]
    pub fn global(&self, index: usize) -> Result<&Sequence> {
        match self.globals[index].value.get() {
            Some(value) => Ok(value),
            None => self.force(&self.globals[index], || self.make_global(index)),
        }
    }

    fn make_global(&self, index: usize) -> Result<Sequence> {
        let global = &self.program.module.globals[index];
        let given = self.given_variables.iter().rfind(|(name, _)| global.external && *name == global.name);
        let value = match (given, &self.program.globals[index]) {
            (Some((_, value)), _) => match &global.ty {
                Some(ty) if !ty.matches(value) => {
                    let is_text = |item: &Item| matches!(item, Item::Atomic(Atomic::Untyped(_)));
                    let cast = ty
                        .coerce(value.clone())
                        .map_err(|error| error.within(format_args!("${}", global.name)));
                    if value.iter().any(|item| is_text(&item)) {
                        cast
                    } else {
                        cast.or_else(|_| Ok(value.clone()))
                    }
                }
                _ => Ok(value.clone()),
            },
            (None, Some(body)) => self.enter(body, |op, cx| op.eval(cx)),
            (None, None) => Err(Error::new("XPDY0002", format!("no value was given for ${}", global.name))),
        };
        let value = value.and_then(|value| {
            global.ty.as_ref().map_or(Ok(()), |ty| crate::ops::types::check(ty, &value, &global.name))?;
            Ok(value)
        });
        value.map_err(|error| {
            // The variables that name the initial focus stand for expressions of the body.
            self.prolog_failed.fetch_or(!crate::rewrite::names_focus(global), Relaxed);
            error.at(global.span.clone())
        })
    }

    /// Whether a global's initialiser has failed, which no `try` around its use may catch.
    pub fn prolog_failed(&self) -> bool {
        self.prolog_failed.load(Relaxed)
    }

    /// Lets a `try` begin afresh, since it may itself be inside an initialiser.
    pub fn forget_prolog_failure(&self) {
        self.prolog_failed.store(false, Relaxed);
    }

    #[inline]
    fn clock(&self) -> &(Moment, i16) {
        self.now.get_or_init(|| {
            let now = self.host.now();
            (now, now.timezone().unwrap_or_default())
        })
    }

    #[inline]
    pub fn now(&self) -> Moment {
        self.clock().0
    }

    #[inline]
    pub fn timezone(&self) -> i16 {
        self.clock().1
    }

    /// Runs one function call, within the limit on depth.
    #[inline(always)]
    pub fn nest<T>(&self, call: impl FnOnce() -> Result<T>) -> Result<T> {
        let depth = self.depth.load(Relaxed);
        if depth >= MAX_CALL_DEPTH {
            return Err(too_deep());
        }
        self.depth.store(depth + 1, Relaxed);
        let outcome = recurse(call);
        self.depth.store(depth, Relaxed);
        outcome
    }

    /// Adds to the pending update list.
    pub fn defer(&self, primitive: Primitive) -> Result<()> {
        let mut pending = self.pending.lock().unwrap_or_else(PoisonError::into_inner);
        admit_edits(pending.len() + 1).map(|()| pending.push(primitive))
    }

    pub fn swap_pending(&self, list: Vec<Primitive>) -> Vec<Primitive> {
        std::mem::replace(&mut self.pending.lock().unwrap_or_else(PoisonError::into_inner), list)
    }
}

#[cold]
fn too_deep() -> Error {
    let error = Error::new("XPDY0130", format!("function calls are nested more than {MAX_CALL_DEPTH} deep"));
    error.with_hint("check that the recursion ends").fatal()
}
