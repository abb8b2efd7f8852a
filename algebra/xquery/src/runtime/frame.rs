//! The variables and the focus that an operator sees.

use std::cell::{Ref, RefCell};

use axml_xdm::{Error, Result, Sequence};
use smallvec::SmallVec;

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

/// The state of one activation of a body.
///
/// A slot is read, and lent downstream, only within its variable's scope, and is set only outside
/// it. So the borrows never clash.
pub struct Frame {
    slots: SmallVec<[RefCell<Held>; 4]>,
    pub cells: Vec<RefCell<Cell>>,
    /// A call in tail position leaves its function here, and its arguments in `tail_args`.
    pub tail_call: std::cell::Cell<Option<usize>>,
    pub tail_args: RefCell<SmallVec<[Sequence; 3]>>,
}

impl Frame {
    #[inline]
    pub fn new(layout: Layout) -> Self {
        let mut slots = SmallVec::new();
        slots.resize_with(layout.slots, RefCell::default);
        let mut cells = Vec::new();
        cells.resize_with(layout.cells, RefCell::default);
        Self { slots, cells, tail_call: None.into(), tail_args: RefCell::default() }
    }

    #[inline]
    pub fn get(&self, slot: Slot) -> Ref<'_, Held> {
        self.slots[slot.0].borrow()
    }

    #[inline]
    pub fn set(&self, slot: Slot, value: Sequence) {
        self.slots[slot.0].replace(Held::Value(value));
    }

    #[inline]
    pub fn set_item(&self, slot: Slot, item: Lent) {
        self.slots[slot.0].borrow_mut().set(item);
    }

    pub fn set_unanswered(&self, slot: Slot) {
        self.slots[slot.0].replace(Held::Unanswered);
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
