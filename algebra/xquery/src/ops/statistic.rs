//! `count`, `min` and `max` of a plain path from a document's root, worked out from its path statistics.

use axml_xdm::{Number, Result, Sequence, parse_double};

use super::numeric;
use crate::pattern::{Step, reaches};
use crate::runtime::{BoxOp, Cx, Op};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Measure {
    Count,
    Least,
    Greatest,
}

pub struct Statistic {
    pub measure: Measure,
    /// It costs next to nothing.
    pub start: BoxOp,
    /// They lead down, and have no predicate.
    pub steps: Vec<Step>,
    /// The call itself.
    pub otherwise: BoxOp,
}

/// With NaN or a negative zero, the least and the greatest depend on the order of the values.
fn ordinary_number(text: &str) -> Option<f64> {
    parse_double(text).filter(|value| !value.is_nan() && value.to_bits() != (-0.0f64).to_bits())
}

impl Statistic {
    fn known(&self, cx: &Cx) -> Option<Number> {
        let start = self.start.eval(cx).ok()?;
        let root = start.single()?.as_node().filter(|node| node.id == node.doc.root())?;
        let parse = (self.measure != Measure::Count).then_some(ordinary_number as _);
        let (mut count, mut least, mut greatest) = (0, f64::INFINITY, f64::NEG_INFINITY);
        for path in root.doc.paths(&self.steps.last()?.test, parse)?.iter() {
            if reaches(cx, &root.doc, root.id, &self.steps, path.sample).ok()? {
                count += path.count;
                if parse.is_some() {
                    (least, greatest) = (least.min(path.range?.0), greatest.max(path.range?.1));
                }
            }
        }
        match self.measure {
            Measure::Count => Some(Number::Integer(count as i64)),
            Measure::Least => (count > 0).then_some(Number::Double(least)),
            Measure::Greatest => (count > 0).then_some(Number::Double(greatest)),
        }
    }
}

impl Op for Statistic {
    numeric!();

    fn number(&self, cx: &Cx, other: &mut Sequence) -> Result<Option<Number>> {
        self.known(cx).map_or_else(|| self.otherwise.number(cx, other), |number| Ok(Some(number)))
    }
}
