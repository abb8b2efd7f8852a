//! Arrays. One that is built whole is a vector; edits make a balanced rope over shared vectors.

use std::ops::Range;
use std::sync::Arc;
use std::{fmt, mem, slice};

use crate::{Error, Result, Sequence, recurse};

/// Pieces up to this long are copied rather than linked.
const SHORT: usize = 16;

/// An array. Access, slicing and joining take at most logarithmic time.
#[derive(Clone)]
pub struct Array(Arc<Rope>);

enum Rope {
    Flat(Vec<Sequence>),
    /// A part of a `Flat`.
    Window(Array, Range<usize>),
    /// Two arrays, neither empty, whose heights differ by at most one.
    Pair {
        left: Array,
        right: Array,
        len: usize,
        height: u8,
    },
    /// An array and a few members pushed after it. It is never part of another rope.
    Open(Array, Vec<Sequence>),
}

impl Drop for Rope {
    fn drop(&mut self) {
        if let Self::Flat(members) | Self::Open(_, members) = self {
            recurse(|| drop(mem::take(members)));
        }
    }
}

impl Array {
    /// The array with these members.
    pub fn new(members: Vec<Sequence>) -> Self {
        Self(Arc::new(Rope::Flat(members)))
    }

    /// The number of members.
    #[inline]
    pub fn len(&self) -> usize {
        match &*self.0 {
            Rope::Flat(members) => members.len(),
            Rope::Window(_, range) => range.len(),
            Rope::Pair { len, .. } => *len,
            Rope::Open(body, tail) => body.len() + tail.len(),
        }
    }

    /// Whether there is no member.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    pub(crate) fn is_plain(&self) -> bool {
        matches!(&*self.0, Rope::Flat(members) if members.len() <= 64 && members.iter().all(Sequence::is_plain))
    }

    /// The members from an index to the end of the vector that holds it.
    fn run(&self, index: usize) -> Option<&[Sequence]> {
        match &*self.0 {
            Rope::Flat(members) => members.get(index..),
            Rope::Window(flat, range) => flat.run(0)?[range.clone()].get(index..),
            Rope::Pair { left, .. } | Rope::Open(left, _) if index < left.len() => left.run(index),
            Rope::Open(body, tail) => tail.get(index - body.len()..),
            Rope::Pair { left, right, .. } => right.run(index - left.len()),
        }
    }

    /// The member at an index, counted from zero.
    #[inline]
    pub fn get(&self, index: usize) -> Option<&Sequence> {
        self.run(index)?.first()
    }

    /// The member at a position, counted from one; or `FOAY0001`.
    #[inline]
    pub fn member(&self, position: i64) -> Result<&Sequence> {
        let index = usize::try_from(position.saturating_sub(1)).ok();
        index.and_then(|index| self.get(index)).ok_or_else(|| self.out_of_bounds(position))
    }

    /// The `FOAY0001` for a position that the array lacks.
    pub fn out_of_bounds(&self, position: i64) -> Error {
        Error::new("FOAY0001", format!("position {position} is outside an array of {} members", self.len()))
    }

    /// The members, in order.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = &Sequence> + Clone {
        let mut run = slice::Iter::default();
        (0..self.len()).map(move |index| {
            if run.len() == 0 {
                run = self.run(index).unwrap_or_default().iter();
            }
            run.next().expect("every index below the length is in a run")
        })
    }

    /// The members at these indexes, cut to those that exist.
    pub fn slice(&self, range: Range<usize>) -> Self {
        let end = range.end.min(self.len());
        let start = range.start.min(end);
        match &*self.0 {
            _ if end - start == self.len() => self.clone(),
            Rope::Open(..) => self.closed().slice(start..end),
            Rope::Flat(members) if end - start <= SHORT => Self::new(members[start..end].to_vec()),
            Rope::Flat(_) => Self(Arc::new(Rope::Window(self.clone(), start..end))),
            Rope::Window(flat, range) => flat.slice(range.start + start..range.start + end),
            Rope::Pair { left, right, .. } => match left.len() {
                middle if end <= middle => left.slice(start..end),
                middle if start >= middle => right.slice(start - middle..end - middle),
                middle => left.slice(start..middle).join(&right.slice(0..end - middle)),
            },
        }
    }

    /// The array with one more member.
    pub fn push(&self, member: Sequence) -> Self {
        let with = |members: &[Sequence]| members.iter().cloned().chain([member]).collect();
        Self(Arc::new(match &*self.0 {
            Rope::Flat(members) if members.len() < SHORT => Rope::Flat(with(members)),
            Rope::Open(body, tail) if tail.len() < SHORT / 2 => Rope::Open(body.clone(), with(tail)),
            _ => Rope::Open(self.closed(), with(&[])),
        }))
    }

    /// As [`Self::push`], in place if nothing shares the array.
    pub fn append(&mut self, member: Sequence) {
        match Arc::get_mut(&mut self.0) {
            Some(Rope::Flat(members)) => members.push(member),
            _ => *self = self.push(member),
        }
    }

    fn closed(&self) -> Self {
        if let Rope::Open(body, tail) = &*self.0 { body.join(&Self::new(tail.clone())) } else { self.clone() }
    }

    /// The array with the members at these indexes replaced by those of another.
    pub fn splice(&self, range: Range<usize>, members: &Self) -> Self {
        match self.halves() {
            Some((left, right)) if range.end <= left.len() => left.splice(range, members).join(right),
            Some((left, right)) if range.start >= left.len() => {
                left.join(&right.splice(range.start - left.len()..range.end - left.len(), members))
            }
            _ => self.slice(0..range.start).join(members).join(&self.slice(range.end..self.len())),
        }
    }

    /// The members of this array and then of another.
    pub fn join(&self, other: &Self) -> Self {
        if matches!((&*self.0, &*other.0), (Rope::Open(..), _) | (_, Rope::Open(..))) {
            return self.closed().join(&other.closed());
        }
        if self.is_empty() || other.is_empty() {
            return if self.is_empty() { other } else { self }.clone();
        }
        if self.len() + other.len() <= SHORT {
            return self.iter().chain(other.iter()).cloned().collect();
        }
        // A lone member goes all the way down, to be merged with its neighbours.
        match (self.halves(), other.halves()) {
            (Some((left, right)), _) if self.height() > other.height() + 1 || other.len() == 1 => {
                Self::balance(left.clone(), right.join(other))
            }
            (_, Some((left, right))) if other.height() > self.height() + 1 || self.len() == 1 => {
                Self::balance(self.join(left), right.clone())
            }
            _ => Self::pair(self.clone(), other.clone()),
        }
    }

    fn halves(&self) -> Option<(&Self, &Self)> {
        if let Rope::Pair { left, right, .. } = &*self.0 { Some((left, right)) } else { None }
    }

    fn height(&self) -> u8 {
        if let Rope::Pair { height, .. } = &*self.0 { *height } else { 0 }
    }

    fn pair(left: Self, right: Self) -> Self {
        let (len, height) = (left.len() + right.len(), left.height().max(right.height()) + 1);
        Self(Arc::new(Rope::Pair { left, right, len, height }))
    }

    /// Pairs arrays whose heights differ by at most two, rotating as an AVL tree does.
    fn balance(left: Self, right: Self) -> Self {
        let pair = |a: &Self, b: &Self| Self::pair(a.clone(), b.clone());
        match (left.halves(), right.halves()) {
            (Some((outer, inner)), _) if left.height() > right.height() + 1 => match inner.halves() {
                Some((a, b)) if inner.height() > outer.height() => {
                    Self::pair(pair(outer, a), pair(b, &right))
                }
                _ => Self::pair(outer.clone(), pair(inner, &right)),
            },
            (_, Some((inner, outer))) if right.height() > left.height() + 1 => match inner.halves() {
                Some((a, b)) if inner.height() > outer.height() => Self::pair(pair(&left, a), pair(b, outer)),
                _ => Self::pair(pair(&left, inner), outer.clone()),
            },
            _ => Self::pair(left, right),
        }
    }
}

impl Default for Array {
    fn default() -> Self {
        Self::new(Vec::new())
    }
}

impl From<Vec<Sequence>> for Array {
    fn from(members: Vec<Sequence>) -> Self {
        Self::new(members)
    }
}

impl FromIterator<Sequence> for Array {
    fn from_iter<I: IntoIterator<Item = Sequence>>(members: I) -> Self {
        Self::new(members.into_iter().collect())
    }
}

impl fmt::Debug for Array {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.iter()).finish()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn splices_agree_with_a_vector_and_stay_balanced() {
        let mut rng = fastrand::Rng::with_seed(1);
        let (mut array, mut model) = (Array::default(), Vec::new());
        for step in 0..1500_i64 {
            let start = if rng.bool() { model.len() } else { rng.usize(..=model.len()) };
            let range = start..(start + rng.usize(..3)).min(model.len());
            let added = vec![step; *rng.choice(&[0, 1, 1, 1, 2, 20]).unwrap()];
            array = array.splice(range.clone(), &added.iter().map(|n| Sequence::from(*n)).collect());
            model.splice(range, added);
            for _ in 0..*rng.choice(&[0, 0, 0, 1, 10]).unwrap() {
                array = array.push(step.into());
                model.push(step);
            }
            assert!(f64::from(array.height()) <= 1.5 * (model.len() as f64 + 2.0).log2());
        }
        let read = |array: &Array| {
            array.iter().map(|n| n.atomize_one().unwrap().as_i64().unwrap()).collect::<Vec<_>>()
        };
        assert_eq!(read(&array), model);
        assert_eq!(read(&array.slice(100..900)), model[100..900]);
    }
}
