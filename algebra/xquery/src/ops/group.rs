//! `group by`. Groups come in the order of their first tuples.

use axml_syntax::Span;
use axml_xdm::{Atomic, Collation, Key, Result, Sequence};
use foldhash::HashMap;
use smallvec::SmallVec;

use super::At;
use super::tuples::{Input, Next};
use crate::runtime::{BoxOp, Cx, Flow, Slot, go, hold};

pub struct GroupKey {
    pub from: BoxOp,
    pub to: Slot,
    pub collation: Collation,
}

pub struct Group {
    pub keys: Vec<GroupKey>,
    /// Each other variable that is read later: its slot before and after.
    pub others: Vec<(Slot, Slot)>,
    pub span: Span,
}

impl Group {
    pub fn run(&self, cx: &Cx, input: Input, next: Next) -> Result<Flow> {
        let mut numbers = HashMap::<SmallVec<[Option<Key>; 2]>, usize>::default();
        // For each group, the values of its keys and then of the other variables.
        let (mut values, width) = (Vec::<Sequence>::new(), self.keys.len() + self.others.len());
        let (mut atoms, mut held) = (Vec::<Option<Atomic>>::new(), 0);
        input(&mut || {
            atoms.clear();
            let mut keys = SmallVec::new();
            for key in &self.keys {
                let atom = key.from.atom(cx).at(&self.span)?;
                keys.push(atom.as_ref().map(|atom| Key::new(atom, &key.collation, cx.run.timezone())));
                atoms.push(atom);
            }
            let start = *numbers.entry(keys).or_insert(values.len());
            if start == values.len() {
                values.extend(atoms.drain(..).map(Sequence::from));
                values.resize_with(start + width, Sequence::empty);
            }
            for ((from, _), members) in self.others.iter().zip(&mut values[start + self.keys.len()..]) {
                let value = cx.frame.get(*from).value()?;
                held += value.len();
                hold(held)?;
                members.append(value);
            }
            hold(values.len()).map(|()| Flow::More)
        })?;
        for group in values.chunks_mut(width) {
            cx.tick()?;
            let slots = self.keys.iter().map(|key| key.to).chain(self.others.iter().map(|(_, to)| *to));
            slots.zip(group).for_each(|(slot, value)| cx.frame.set(slot, std::mem::take(value)));
            go!(next());
        }
        Ok(Flow::More)
    }
}
