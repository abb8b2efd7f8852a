//! What operators share while a query runs.

mod cache;
mod control;
mod frame;
mod lent;
mod op;
mod run;
mod term;

pub use cache::{Cache, Cell};
pub use control::{Control, FEW_ITEMS, MAX_CALL_DEPTH, MAX_TAIL_CALLS, Pressure, hold};
pub use frame::{Cx, Focus, Frame, Layout, Slot};
pub use lent::{Held, Lent};
pub(crate) use op::go;
pub use op::{
    BoxOp, Each, Flow, Op, Pick, Read, Relay, Wanted, collect, emit_each, nodes_only, number_in, peek,
    several,
};
pub use run::{Body, Program, Run};
pub use term::{Leaf, Term};
