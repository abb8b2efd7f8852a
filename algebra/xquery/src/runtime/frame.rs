//! The variables and the focus that an operator sees.

use std::cell::{Ref, RefCell};

use axml_xdm::{Error, Result, Sequence};

use super::{Cell, Held, Lent, Run};

/// Where a local variable lives in its frame.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Slot(pub usize);

/// How many variables and cached values a body has.
#[derive(Clone, Copy, Default)]
pub struct Layout {
    pub slots: usize,
    pub cells: usize,
}

/// So many slots take no allocation.
const NEAR: usize = 3;

#[inline]
fn blanks<T: Default>(count: usize) -> Vec<T> {
    if count == 0 { Vec::new() } else { std::iter::repeat_with(T::default).take(count).collect() }
}

/// The state of one activation of a body.
///
/// A slot is read, and lent downstream, only within its variable's scope, and is set only outside
/// it. So the borrows never clash.
pub struct Frame {
    near: [RefCell<Held>; NEAR],
    far: Vec<RefCell<Held>>,
    pub cells: Vec<RefCell<Cell>>,
    /// A call in tail position leaves its function here, and its arguments in `tail_args`.
    pub tail_call: std::cell::Cell<Option<usize>>,
    pub tail_args: RefCell<Vec<Sequence>>,
}

impl Frame {
    #[inline]
    pub fn new(layout: Layout) -> Self {
        let (far, cells) = (blanks(layout.slots.saturating_sub(NEAR)), blanks(layout.cells));
        Self { near: Default::default(), far, cells, tail_call: None.into(), tail_args: RefCell::default() }
    }

    #[inline]
    fn slot(&self, slot: Slot) -> &RefCell<Held> {
        self.near.get(slot.0).unwrap_or_else(|| &self.far[slot.0 - NEAR])
    }

    #[inline]
    pub fn get(&self, slot: Slot) -> Ref<'_, Held> {
        self.slot(slot).borrow()
    }

    #[inline]
    pub fn set(&self, slot: Slot, value: Sequence) {
        self.slot(slot).replace(Held::Value(value));
    }

    #[inline]
    pub fn set_item(&self, slot: Slot, item: Lent) {
        self.slot(slot).borrow_mut().set(item);
    }

    pub fn set_unanswered(&self, slot: Slot) {
        self.slot(slot).replace(Held::Unanswered);
    }

    /// Forgets the values that a loop cached on its previous run.
    #[inline]
    pub fn clear(&self, cells: &[usize]) {
        cells.iter().for_each(|&cell| drop(self.cells[cell].take()));
    }
}

/// The context item, position and size. The last two are right only where the code reads them.
#[derive(Clone, Copy)]
pub struct Focus<'a> {
    pub item: Lent<'a>,
    pub position: usize,
    pub size: usize,
}

/// The dynamic context.
#[derive(Clone, Copy)]
pub struct Cx<'a> {
    pub run: &'a Run,
    pub frame: &'a Frame,
    pub focus: Option<Focus<'a>>,
}

impl<'a> Cx<'a> {
    /// The same context with another focus.
    #[inline]
    pub fn at(&self, item: Lent<'a>, position: usize, size: usize) -> Self {
        Self { focus: Some(Focus { item, position, size }), ..*self }
    }

    #[inline]
    pub fn focus(&self) -> Result<&Focus<'a>> {
        self.focus.as_ref().ok_or_else(no_focus)
    }

    /// Fails once the query is cancelled.
    #[inline]
    pub fn tick(&self) -> Result<()> {
        self.run.control.check()
    }
}

#[cold]
fn no_focus() -> Error {
    Error::new("XPDY0002", "there is no context item here")
        .with_hint("start the path from a variable or from doc(\"NAME\")")
}
