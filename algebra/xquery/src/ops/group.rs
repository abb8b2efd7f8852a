//! `group by`. Groups come in the order of their first tuples.
//!
//! When they outgrow memory, the groups so far are set aside and the table starts again. A sort by
//! hash then brings the pieces of each group together, and a second one restores the order.

use std::hash::{BuildHasher, Hash, Hasher};
use std::mem::take;

use axml_syntax::Span;
use axml_xdm::{Atomic, Collation, Item, Key, Result, Sequence};
use foldhash::fast::RandomState;
use hashbrown::HashTable;
use smallvec::SmallVec;

use super::At;
use super::tuples::{Input, Next};
use crate::runtime::{Cx, Flow, Held, Slot, go, hold};
use crate::spill::{Column, Meter, Sorter};

/// The most items of one variable in a piece of a group, so that merging holds little of each run.
const PIECE: usize = 1024;

pub struct GroupKey {
    pub from: Slot,
    pub to: Slot,
    pub collation: Collation,
}

/// A variable that is no key, and is read later.
pub struct Grouped {
    pub from: Slot,
    pub to: Slot,
    /// Only its count is read, so a range stands for its items.
    pub counted: bool,
}

pub struct Group {
    pub keys: Vec<GroupKey>,
    pub others: Vec<Grouped>,
    pub span: Span,
}

/// The value of one key, as it is compared.
enum Probe<'a> {
    Empty,
    /// Compared by code point.
    Text(std::borrow::Cow<'a, str>),
    Other(Key),
}

impl<'a> Probe<'a> {
    #[inline]
    fn of_held(held: &'a Held, collation: &Collation, cx: &Cx) -> Result<Self> {
        match held {
            Held::Node(node) if collation.is_codepoint() => Ok(Self::Text(node.string_value())),
            Held::Value(value) => Self::of(value, collation, cx),
            _ => Ok(Self::of_atom(held.value()?.atomize_optional()?, collation, cx)),
        }
    }

    #[inline]
    fn of(value: &'a Sequence, collation: &Collation, cx: &Cx) -> Result<Self> {
        let text = match value.single().filter(|_| collation.is_codepoint()) {
            Some(Item::Node(node)) => Some(node.string_value()),
            Some(Item::Atomic(atom)) => atom.as_str().map(Into::into),
            _ => None,
        };
        text.map_or_else(
            || Ok(Self::of_atom(value.atomize_optional()?, collation, cx)),
            |text| Ok(Self::Text(text)),
        )
    }

    #[inline]
    fn of_atom(atom: Option<Atomic>, collation: &Collation, cx: &Cx) -> Self {
        let Some(atom) = atom else { return Self::Empty };
        match atom.as_str().filter(|_| collation.is_codepoint()) {
            Some(text) => Self::Text(text.to_owned().into()),
            None => Self::Other(Key::new(&atom, collation, cx.run.timezone())),
        }
    }

    /// Whether it equals the key of a group.
    #[inline]
    fn equals(&self, key: &Sequence, collation: &Collation, cx: &Cx) -> bool {
        match (self, key.single().and_then(Item::as_atomic)) {
            (Self::Empty, None) => true,
            (Self::Text(text), Some(key)) => key.as_str() == Some(text),
            (Self::Other(probe), Some(key)) => *probe == Key::new(key, collation, cx.run.timezone()),
            _ => false,
        }
    }

    #[inline]
    fn hash(&self, state: &mut impl Hasher) {
        match self {
            Self::Empty => state.write_u8(0),
            Self::Text(text) => state.write(text.as_bytes()),
            Self::Other(key) => key.hash(state),
        }
    }
}

/// The groups in memory.
#[derive(Default)]
struct Table {
    /// Each group's hash, and where its row starts.
    starts: HashTable<(u64, usize)>,
    /// For each group, the values of its keys and then of the other variables.
    values: Vec<Sequence>,
    /// The number of items in those.
    items: usize,
}

impl Group {
    fn width(&self) -> usize {
        self.keys.len() + self.others.len()
    }

    pub fn run(&self, cx: &Cx, input: Input, next: Next) -> Result<Flow> {
        let (mut table, mut meter, hasher) = (Table::default(), Meter::new(cx), RandomState::default());
        let by_number = [Column::default()];
        let (mut pieces, mut set_aside) = (None, 0);
        input(&mut || {
            let start = self.find(cx, &mut table, &hasher, &mut meter).at(&self.span)?;
            for (other, members) in self.others.iter().zip(&mut table.values[start + self.keys.len()..]) {
                let value = match &*cx.frame.get(other.from) {
                    Held::Node(_) if other.counted => Atomic::Integer(1).into(),
                    held => held.value()?,
                };
                if !other.counted {
                    hold(value.len())?;
                    table.items += value.len();
                    value.iter().for_each(|item| meter.add_item(&item));
                }
                other.add(members, value)?;
            }
            if meter.is_full(table.items)? {
                let pieces = pieces.get_or_insert_with(|| Sorter::new(cx, &by_number, 2 + self.width()));
                self.set_aside(cx, take(&mut table), &mut set_aside, pieces)?;
                meter.empty();
            }
            Ok(Flow::More)
        })?;
        let mut hand_on = |group: &mut [Sequence]| {
            let slots = self.keys.iter().map(|key| key.to).chain(self.others.iter().map(|other| other.to));
            slots.zip(group).for_each(|(slot, value)| cx.frame.set(slot, take(value)));
            next()
        };
        if let Some(mut pieces) = pieces {
            self.set_aside(cx, table, &mut set_aside, &mut pieces)?;
            return self.unite(cx, pieces, &by_number)?.finish(cx, &mut hand_on);
        }
        for group in table.values.chunks_mut(self.width()) {
            cx.tick()?;
            go!(hand_on(group));
        }
        Ok(Flow::More)
    }

    #[inline]
    fn is_group(&self, cx: &Cx, probes: &[Probe], group: &[Sequence]) -> bool {
        self.keys
            .iter()
            .zip(probes)
            .zip(group)
            .all(|((key, probe), value)| probe.equals(value, &key.collation, cx))
    }

    /// Where the row of the current tuple's group starts, which is added if it is new.
    #[inline]
    fn find(&self, cx: &Cx, table: &mut Table, hasher: &RandomState, meter: &mut Meter) -> Result<usize> {
        let mut held = SmallVec::<[_; 3]>::new();
        self.keys.iter().for_each(|key| held.push(cx.frame.get(key.from)));
        let (mut probes, mut state) = (SmallVec::<[_; 3]>::new(), hasher.build_hasher());
        for (key, held) in self.keys.iter().zip(&held) {
            let probe = Probe::of_held(held, &key.collation, cx)?;
            probe.hash(&mut state);
            probes.push(probe);
        }
        let (hash, start) = (state.finish(), table.values.len());
        let is_it = |&(known, start): &(u64, usize)| {
            known == hash && self.is_group(cx, &probes, &table.values[start..])
        };
        if let Some(&(_, start)) = table.starts.find(hash, is_it) {
            return Ok(start);
        }
        table.starts.insert_unique(hash, (hash, start), |(hash, _)| *hash);
        for held in &held {
            let key = held.value()?.atomize_optional()?;
            meter.add_key(key.as_ref());
            table.values.push(key.into());
        }
        self.others.iter().for_each(|_| meter.add_key(None));
        table.values.resize_with(start + self.width(), Sequence::empty);
        table.items += self.keys.len();
        Ok(start)
    }

    /// Sorts the groups by hash, in pieces: the hash, the group's number, and then its row.
    #[cold]
    fn set_aside(&self, cx: &Cx, mut table: Table, earlier: &mut usize, pieces: &mut Sorter) -> Result<()> {
        for (hash, start) in table.starts {
            let (keys, members) = table.values[start..][..self.width()].split_at_mut(self.keys.len());
            let (hash, members) = (Atomic::Integer((hash >> 3) as i64), members.iter_mut().map(take));
            let members: SmallVec<[_; 3]> = members.collect();
            let longest = members.iter().filter_map(Sequence::as_slice).map(<[_]>::len).fold(1, usize::max);
            for from in (0..longest).step_by(PIECE) {
                let to = if from + PIECE < longest { from + PIECE } else { usize::MAX };
                let head =
                    [hash.clone().into(), (*earlier + start).into()].into_iter().chain(keys.iter().cloned());
                pieces.push(cx, hash.clone(), head.chain(members.iter().map(|all| all.slice(from..to))))?;
            }
        }
        *earlier += table.values.len();
        Ok(())
    }

    /// Joins the pieces of each group, and sorts the groups by their numbers.
    #[cold]
    fn unite<'a>(&self, cx: &Cx, pieces: Sorter, by_number: &'a [Column]) -> Result<Sorter<'a>> {
        let mut sorted = Sorter::new(cx, by_number, self.width());
        // The groups that have the latest hash, each with its number.
        let (mut latest, mut open) = (None, Vec::<(Atomic, Vec<Sequence>)>::new());
        let mut close =
            |open: &mut Vec<_>| open.drain(..).try_for_each(|(number, row)| sorted.push(cx, number, row));
        pieces.finish(cx, &mut |piece| {
            let (head, row) = piece.split_at_mut(2);
            let (hash, number) = (head[0].atomize_optional()?, head[1].atomize_one()?);
            if hash != latest {
                latest = hash;
                close(&mut open)?;
            }
            let probes = self.keys.iter().zip(&*row).map(|(key, value)| Probe::of(value, &key.collation, cx));
            let probes = probes.collect::<Result<Vec<_>>>()?;
            match open.iter_mut().find(|(_, group)| self.is_group(cx, &probes, group)) {
                None => open.push((number, row.iter_mut().map(take).collect())),
                Some((_, group)) => {
                    for (other, at) in self.others.iter().zip(self.keys.len()..) {
                        other.add(&mut group[at], take(&mut row[at]))?;
                        hold(group[at].as_slice().map_or(0, <[_]>::len))?;
                    }
                }
            }
            Ok(Flow::More)
        })?;
        close(&mut open)?;
        Ok(sorted)
    }
}

impl Grouped {
    #[inline]
    fn add(&self, members: &mut Sequence, value: Sequence) -> Result<()> {
        if self.counted {
            *members = Sequence::range(1, (members.len() + value.len()) as i64)?;
            return Ok(());
        }
        match value.into_single() {
            Ok(item) => members.push(item),
            Err(items) => members.append(items),
        }
        Ok(())
    }
}
