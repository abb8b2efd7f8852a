//! `count`, `min`, `max` and `distinct-values` of a plain path from a root, from its path statistics.

use axml_tree::{Detail, Node};
use axml_xdm::{Item, Result, Sequence, parse_double};
use foldhash::HashSet;

use crate::pattern::{Step, reaches};
use crate::runtime::{BoxOp, Cx, Op};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Measure {
    Count,
    Least,
    Greatest,
    Distinct,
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
    fn known(&self, cx: &Cx) -> Option<Sequence> {
        let start = self.start.eval(cx).ok()?;
        let Node { doc, id: root } = start.single()?.as_node().filter(|node| node.id == node.doc.root())?;
        let detail = match self.measure {
            Measure::Count => Detail::None,
            Measure::Least | Measure::Greatest => Detail::Range(ordinary_number),
            Measure::Distinct => Detail::Distinct,
        };
        let (all, mut paths) = (doc.paths(&self.steps.last()?.test, detail)?, Vec::new());
        for path in all.iter() {
            paths.extend(reaches(cx, doc, *root, &self.steps, path.sample).ok()?.then_some(path));
        }
        let ranges = || paths.iter().map(|path| path.range).collect::<Option<Vec<_>>>().map(Vec::into_iter);
        Some(match self.measure {
            Measure::Count => paths.iter().map(|path| path.count).sum::<usize>().into(),
            Measure::Least => ranges()?.map(|range| range.0).reduce(f64::min)?.into(),
            Measure::Greatest => ranges()?.map(|range| range.1).reduce(f64::max)?.into(),
            Measure::Distinct => {
                let lists = paths.iter().map(|path| path.distinct.as_ref()).collect::<Option<Vec<_>>>()?;
                let (mut firsts, mut seen): (Vec<_>, _) =
                    (lists.into_iter().flatten().collect(), HashSet::default());
                firsts.sort_unstable_by_key(|(_, id)| **id);
                firsts.retain(|(value, _)| seen.insert(*value));
                firsts.into_iter().map(|(_, id)| Item::typed_value_at(doc, *id)).collect()
            }
        })
    }
}

impl Op for Statistic {
    fn eval(&self, cx: &Cx) -> Result<Sequence> {
        self.known(cx).map_or_else(|| self.otherwise.eval(cx), Ok)
    }
}
