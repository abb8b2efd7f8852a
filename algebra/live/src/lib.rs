//! Keeps the answer to a query up to date at a cost that depends on the change alone.
//!
//! - [`maintain`] cuts a query into [`Feed`]s, which run where the documents are and treat each record
//!   alone, and a [`Flow`] of unions, joins, groups and calls over their rows.
//! - A change is a [`Bag`] of rows with signed counts. Answers are multisets; only a [`List`] keeps order.
//! - A [`Difference`] finds what two versions do not share, and [`Standing`] the feeds that it concerns.
//! - All XQuery is run by the one evaluator. What cannot be maintained exactly is an error, after
//!   which the caller drops the flow and evaluates the query again.
//!
//! ```
//! let read = |xml| axml_formats::parse_xml(xml, false, &Default::default());
//! let (old, new) = (read("<r><a/><c/></r>")?, read("<r><a/><b/><c/></r>")?);
//! let difference = axml_live::Difference::between(Some(&old), Some(&new));
//! assert!(difference.removed[0].is_empty());
//! assert_eq!(new.local_name(difference.inserted[0].start), "b");
//! # Ok::<(), axml_formats::ReadError>(())
//! ```

mod analysis;
mod bag;
mod calls;
mod carry;
mod difference;
mod feed;
mod flow;
mod index;
mod list;
mod program;

pub use bag::{Bag, Cell, Row, Shape};
pub use calls::{Catalog, Maintained, Outline, Placed, Places, Script, listing, maintain};
pub use difference::Difference;
pub use feed::{Feed, Origin, Standing, Versions};
pub use flow::{Flow, Rows};
pub use list::{List, Listing, Patch};
pub use program::{Collector, inputs};

/// Why an answer is not maintained incrementally.
fn refusal(reason: &str) -> axml_xdm::Error {
    axml_xdm::Error::axml("not-incremental", reason)
}
