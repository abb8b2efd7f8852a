//! `order by`.

use axml_syntax::Span;
use axml_xdm::{Collation, Result, SortKeys};

use super::At;
use super::tuples::{Input, Next};
use crate::runtime::{BoxOp, Cx, Flow, Slot, go, hold};

pub struct OrderKey {
    pub key: BoxOp,
    pub descending: bool,
    pub empty_greatest: bool,
    pub collation: Collation,
    pub span: Span,
}

pub struct Order {
    pub keys: Vec<OrderKey>,
    /// The variables that differ between tuples and are read later.
    pub kept: Vec<Slot>,
}

impl Order {
    pub fn run(&self, cx: &Cx, input: Input, next: Next) -> Result<Flow> {
        let (mut columns, mut values) = (vec![Vec::new(); self.keys.len()], Vec::new());
        input(&mut || {
            for (key, column) in self.keys.iter().zip(&mut columns) {
                column.push(key.key.atom(cx).at(&key.span)?);
            }
            for slot in &self.kept {
                values.push(cx.frame.get(*slot).value()?);
            }
            hold(values.len().max(columns[0].len())).map(|()| Flow::More)
        })?;
        let prepare = |(key, column): (&OrderKey, _)| {
            let keys =
                SortKeys::new(column, &key.collation, cx.run.timezone(), key.empty_greatest).at(&key.span)?;
            Ok((keys, key.descending))
        };
        let columns: Vec<_> = self.keys.iter().zip(columns).map(prepare).collect::<Result<_>>()?;
        for row in SortKeys::sort(&columns) {
            cx.tick()?;
            for (slot, value) in self.kept.iter().zip(&mut values[row * self.kept.len()..]) {
                cx.frame.set(*slot, std::mem::take(value));
            }
            go!(next());
        }
        Ok(Flow::More)
    }
}
