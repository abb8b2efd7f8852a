//! The variables and the focus that an operator sees.

use std::cell::{Ref, RefCell, RefMut};

use axml_xdm::{Error, Item, Number, Result, Sequence};

use super::{Cell, Held, Lent, Op, Run};
use crate::parallel::Part;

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

/// The state of one activation of a body.
///
/// A slot is read, and lent downstream, only within its variable's scope, and is set only outside
/// it. So the borrows never clash.
#[derive(Default)]
pub struct Frame {
    near: [RefCell<Held>; NEAR],
    far: Vec<RefCell<Held>>,
    pub cells: Vec<RefCell<Cell>>,
    /// A call in tail position leaves its function here, and its arguments in `tail_args`.
    pub tail_call: std::cell::Cell<Option<usize>>,
    pub tail_args: RefCell<Vec<Held>>,
    /// Left for the source of the operator that is about to run, which then gives only this part.
    part: std::cell::Cell<Option<Box<Part>>>,
}

/// A copy of a frame's variables and cached values, for another thread.
pub struct Snapshot(Vec<Held>, Vec<Cell>);

impl From<Snapshot> for Frame {
    fn from(Snapshot(slots, cells): Snapshot) -> Self {
        let mut frame = Self::new(Layout { slots: slots.len(), cells: 0 });
        slots.into_iter().enumerate().for_each(|(index, value)| *frame.get_mut(Slot(index)) = value);
        frame.cells = cells.into_iter().map(RefCell::new).collect();
        frame
    }
}

impl Frame {
    pub fn new(layout: Layout) -> Self {
        let mut frame = Self::default();
        frame.fit(layout);
        frame
    }

    /// Gives it the slots of a layout, and empty cells. Unlike [`Self::new`], this moves no frame.
    #[inline(always)]
    pub fn fit(&mut self, layout: Layout) {
        if layout.slots > NEAR + self.far.len() || layout.cells > 0 {
            self.resize(layout);
        }
    }

    #[inline(never)]
    fn resize(&mut self, layout: Layout) {
        self.far.resize_with(layout.slots.saturating_sub(NEAR), Default::default);
        self.cells.clear();
        self.cells.resize_with(layout.cells, Default::default);
    }

    /// Makes this the frame of a call in tail position, with the arguments that it left.
    #[inline]
    pub fn restart(&mut self, layout: Layout) {
        self.fit(layout);
        let mut args = self.tail_args.get_mut().iter_mut();
        for slot in self.near.iter_mut().chain(&mut self.far).map(RefCell::get_mut) {
            match args.next() {
                Some(Held::Value(arg)) if let Some(number) = Number::in_sequence(arg) => {
                    slot.set_number(number)
                }
                arg => *slot = arg.map(std::mem::take).unwrap_or_default(),
            }
        }
    }

    /// A slot that is being filled is copied as empty, since nothing may read it yet.
    pub fn snapshot(&self, mut lend: impl FnMut(Lent) -> Item) -> Snapshot {
        let copy = |slot: &RefCell<Held>| match slot.try_borrow() {
            Ok(held) => held.single().map_or_else(|| held.clone(), |item| Held::Value(lend(item).into())),
            Err(_) => Held::default(),
        };
        let cells = self.cells.iter().map(|cell| cell.borrow().clone());
        Snapshot(self.near.iter().chain(&self.far).map(copy).collect(), cells.collect())
    }

    #[inline]
    pub fn has_part(&self) -> bool {
        self.take_part().map(|part| self.leave_part(part)).is_some()
    }

    pub fn leave_part(&self, part: Box<Part>) {
        self.part.set(Some(part));
    }

    #[inline(always)]
    pub fn take_part(&self) -> Option<Box<Part>> {
        self.part.take()
    }

    #[inline(always)]
    pub fn get_mut(&mut self, slot: Slot) -> &mut Held {
        self.near.get_mut(slot.0).unwrap_or_else(|| &mut self.far[slot.0 - NEAR]).get_mut()
    }

    /// A variable to change, unless it is being read.
    pub fn get_unshared(&self, slot: Slot) -> Option<RefMut<'_, Held>> {
        self.slot(slot).try_borrow_mut().ok()
    }

    /// Sets a variable to an operator's result.
    #[inline]
    pub fn store(&self, slot: Slot, value: &dyn Op, cx: &Cx) -> Result<()> {
        value.store(cx, &mut self.slot(slot).borrow_mut())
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

    /// Forgets the values that a loop cached on its previous run. A part goes on with those of the last.
    #[inline]
    pub fn clear(&self, cells: &[usize]) {
        if !cells.is_empty() && !self.has_part() {
            cells.iter().for_each(|&cell| drop(self.cells[cell].take()));
        }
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
