//! One key of a sort, compared two values at a time.

use std::cmp::Ordering;

use axml_syntax::Span;
use axml_xdm::{Atomic, Collation, Result, SortKeys, order};

use crate::ops::At;

#[derive(Clone, Default)]
pub struct Column {
    pub descending: bool,
    pub empty_greatest: bool,
    pub collation: Collation,
    pub span: Span,
}

impl Column {
    /// The keys of some rows, as [`SortKeys::sort`] takes them.
    pub fn prepare(&self, keys: Vec<Option<Atomic>>, timezone: i16) -> Result<(SortKeys, bool)> {
        let keys = SortKeys::new(keys, &self.collation, timezone, self.empty_greatest).at(&self.span)?;
        Ok((keys, self.descending))
    }

    /// Which of two rows comes first, as far as this key says.
    #[inline]
    pub fn compare(&self, a: Option<&Atomic>, b: Option<&Atomic>, timezone: i16) -> Result<Ordering> {
        let rank = |key: Option<&Atomic>| key.map_or(0, |key| if key.is_nan() { 1 } else { 2 });
        let of_values = a.zip(b).map(|(a, b)| order(a, b, &self.collation, timezone)).transpose();
        let ascending = of_values.at(&self.span)?.flatten().unwrap_or_else(|| match self.empty_greatest {
            true => rank(b).cmp(&rank(a)),
            false => rank(a).cmp(&rank(b)),
        });
        Ok(if self.descending { ascending.reverse() } else { ascending })
    }
}

/// The type in which all the numbers of a column are compared.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Promotion {
    #[default]
    None,
    Float,
    Double,
}

impl Promotion {
    /// What a key makes of its column.
    pub fn of(key: &Atomic) -> Self {
        match key {
            Atomic::Float(_) => Self::Float,
            Atomic::Double(_) => Self::Double,
            _ => Self::None,
        }
    }

    pub fn apply(self, key: Atomic) -> Atomic {
        match self {
            Self::None => key,
            Self::Float => key.as_f32().map_or(key, Atomic::Float),
            Self::Double => key.as_f64().map_or(key, Atomic::Double),
        }
    }
}
