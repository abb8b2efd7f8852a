//! Keeps the answer to a query up to date at a cost that depends on the change alone.
//!
//! - [`analyse`] cuts a query into [`Feed`]s, which run where the documents are and treat each record
//!   alone, and a [`Flow`] of unions, joins and groups over their rows.
//! - A change is a [`Bag`] of rows with signed counts. Answers are multisets, so order is not kept.
//! - A [`Difference`] finds what two versions do not share, and an [`Index`] the feeds that it concerns.
//! - All XQuery is run by the one evaluator. What cannot be maintained exactly is an error, after
//!   which the caller drops the flow and evaluates the query again.
//!
//! ```
//! let analyse = |text| axml_live::analyse(&axml_xquery::check(text, &Default::default())?, &[]);
//!
//! let filter = analyse("doc('orders')/orders/order[total > 100]")?;
//! assert_eq!(filter.feeds.len(), 1);
//! assert_eq!(analyse("//order").err().unwrap().message(), "it depends on a context item");
//! # Ok::<(), axml_xdm::Error>(())
//! ```

mod analysis;
mod bag;
mod difference;
mod feed;
mod flow;
mod index;
mod program;

pub use analysis::{Maintained, analyse};
pub use bag::{Bag, Cell, Row, Shape};
pub use difference::Difference;
pub use feed::{Feed, Origin, Running};
pub use flow::Flow;
pub use index::{Index, Records};
pub use program::{Collector, inputs};

/// Why an answer is not maintained incrementally.
fn refusal(reason: &str) -> axml_xdm::Error {
    axml_xdm::Error::axml("not-incremental", reason)
}
