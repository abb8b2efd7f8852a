//! A FLWOR as a pipeline of tuple operators. A tuple is the frame's slots at the moment of a call.

use axml_syntax::Span;
use axml_tree::Name;
use axml_xdm::{Result, Sequence, SequenceType, recurse};

use super::content::Content;
use super::group::Group;
use super::order::Order;
use super::window::Window;
use super::{At, streaming, types};
use crate::ahead::{Patience, is_unanswered};
use crate::parallel::{Extent, Runs, feed, has_extent};
use crate::runtime::{BoxOp, Cx, Each, Flow, Lent, Op, Relay, Slot, Wanted};

/// The consumer of a tuple stream.
pub type Next<'a> = &'a mut dyn FnMut() -> Result<Flow>;
/// The producer of a tuple stream.
pub type Input<'a> = &'a mut dyn FnMut(Next) -> Result<Flow>;

/// A variable that a clause sets.
pub struct Binding {
    pub slot: Slot,
    pub declared: Option<Box<(SequenceType, Name, Span)>>,
    /// In a scout, a value that waits for a call leaves the variable unanswered.
    pub patient: bool,
}

impl Binding {
    #[inline]
    fn bind(&self, cx: &Cx, value: &BoxOp) -> Result<()> {
        if self.declared.is_none() && !self.patient {
            return cx.frame.store(self.slot, &**value, cx);
        }
        match value.eval(cx) {
            Err(error) if self.patient && is_unanswered(&error) => {
                cx.frame.set_unanswered(self.slot);
                Ok(())
            }
            value => self.set(cx, value?),
        }
    }

    #[inline]
    pub fn set(&self, cx: &Cx, value: Sequence) -> Result<()> {
        if let Some((ty, name, span)) = self.declared.as_deref() {
            types::check(ty, &value, name).at(span)?;
        }
        cx.frame.set(self.slot, value);
        Ok(())
    }
}

pub struct For {
    pub var: Binding,
    pub at: Option<Slot>,
    pub allowing_empty: bool,
    pub source: BoxOp,
    pub patient: bool,
}

impl For {
    #[inline]
    fn run(&self, cx: &Cx, next: Next) -> Result<Flow> {
        let (mut position, mut patience) = (0_usize, Patience::new(self.patient));
        let flow = feed(&*self.source, cx, &mut |item: Lent| {
            cx.tick()?;
            position += 1;
            match self.var.declared {
                None => cx.frame.set_item(self.var.slot, item),
                Some(_) => self.var.set(cx, item.to_item().into())?,
            }
            if let Some(at) = self.at {
                cx.frame.set(at, position.into());
            }
            patience.turn(next())
        });
        let flow = patience.end(flow)?;
        if position > 0 || !self.allowing_empty {
            return Ok(flow);
        }
        self.var.set(cx, Sequence::empty())?;
        self.at.inspect(|at| cx.frame.set(*at, position.into()));
        next()
    }
}

pub enum Operator {
    For(For),
    Let(Binding, BoxOp),
    Where(BoxOp, Span),
    Count(Slot),
    Order(Order),
    Group(Group),
    Window(Box<Window>),
}

pub struct Stage {
    pub operator: Operator,
    /// What is cached while the operator loops.
    pub cells: Vec<usize>,
}

fn run(stages: &[Stage], cx: &Cx, wanted: Wanted, next: Next) -> Result<Flow> {
    let Some((Stage { operator, cells }, earlier)) = stages.split_last() else { return next() };
    let mut input = |next: Next| match earlier.len() {
        0 => next(),
        n if n % 8 == 0 => recurse(|| run(earlier, cx, wanted, &mut || recurse(&mut *next))),
        _ => run(earlier, cx, wanted, next),
    };
    match operator {
        Operator::For(clause) => input(&mut || {
            cx.frame.clear(cells);
            clause.run(cx, next)
        }),
        Operator::Window(window) => input(&mut || {
            cx.frame.clear(cells);
            window.run(cx, next)
        }),
        Operator::Let(var, value) => input(&mut || var.bind(cx, value).and_then(|()| next())),
        Operator::Where(test, span) => {
            input(&mut || if test.ebv(cx).at(span)? { next() } else { Ok(Flow::More) })
        }
        Operator::Count(slot) => {
            let mut count = 0_usize;
            input(&mut || {
                count += 1;
                cx.frame.set(*slot, count.into());
                next()
            })
        }
        Operator::Order(order) => {
            cx.frame.clear(cells);
            order.run(cx, wanted, &mut input, next)
        }
        Operator::Group(group) => {
            cx.frame.clear(cells);
            group.run(cx, &mut input, next)
        }
    }
}

pub struct Flwor {
    pub stages: Vec<Stage>,
    pub ret: BoxOp,
}

impl Flwor {
    /// The source of the first `for`, if no clause relates one of its items to another.
    fn source(&self) -> Option<&dyn Op> {
        let is_apart = |stage: &Stage| {
            matches!(stage.operator, Operator::For(_) | Operator::Let(..) | Operator::Where(..))
        };
        match &self.stages.first()?.operator {
            Operator::For(For { at: None, allowing_empty: false, source, .. }) => {
                self.stages.iter().all(is_apart).then_some(&**source)
            }
            _ => None,
        }
    }
}

impl Op for Flwor {
    streaming!();

    fn divides(&self) -> bool {
        self.source().is_some_and(has_extent)
    }

    fn extent(&self, cx: &Cx, runs: Runs) -> Result<Option<Extent>> {
        cx.frame.clear(&self.stages[0].cells);
        self.source().map_or(Ok(None), |source| Extent::of_source(source, cx, runs))
    }

    fn each(&self, cx: &Cx, each: Each) -> Result<Flow> {
        self.first(cx, &|| None, each)
    }

    #[inline]
    fn first(&self, cx: &Cx, wanted: Wanted, each: Each) -> Result<Flow> {
        run(&self.stages, cx, wanted, &mut || self.ret.each(cx, each))
    }

    fn count(&self, cx: &Cx) -> Result<usize> {
        let mut count = 0;
        run(&self.stages, cx, &|| None, &mut || {
            count += self.ret.count(cx)?;
            Ok(Flow::More)
        })?;
        Ok(count)
    }

    fn emit(&self, cx: &Cx, content: &mut Content) -> Result<()> {
        run(&self.stages, cx, &|| None, &mut || self.ret.emit(cx, content).map(|()| Flow::More)).map(drop)
    }
}

/// A FLWOR of `let` clauses alone.
pub struct Let {
    pub bindings: Vec<(Binding, BoxOp)>,
    pub ret: BoxOp,
}

impl Relay for Let {
    #[inline]
    fn relay<T>(&self, cx: &Cx, work: impl FnOnce(&dyn Op, &Cx) -> Result<T>) -> Result<T> {
        self.bindings.iter().try_for_each(|(var, value)| var.bind(cx, value))?;
        work(&*self.ret, cx)
    }

    fn relays_stream(&self) -> bool {
        self.ret.streams()
    }
}
