//! Sort keys, checked and converted once so that comparing them is quick, total and cannot fail.

use std::cmp::Ordering;

use crate::{Atomic, Collation, Decimal, Result, order};

/// One key for each row to sort, as `order by` and `fn:sort` compare them.
pub struct SortKeys {
    /// Rows with different heads are in the order of their heads.
    heads: Vec<u64>,
    /// What decides between rows with the same head.
    tails: Tails,
}

enum Tails {
    None,
    Exact(Vec<Option<Decimal>>),
    Bytes(Vec<Option<Atomic>>),
}

/// Heads this near either end are kept for the empty key and NaN.
const RESERVED: u64 = 2;

fn double_head(value: f64) -> u64 {
    let bits = (value + 0.0).to_bits();
    if bits >> 63 == 1 { !bits } else { bits | 1 << 63 }
}

fn bytes(key: &Option<Atomic>) -> &[u8] {
    match key {
        Some(Atomic::Binary(_, bytes)) => bytes,
        _ => key.as_ref().and_then(Atomic::as_str).unwrap_or_default().as_bytes(),
    }
}

/// A number that is in the same order as the value.
fn measure(key: &Atomic, timezone: i16) -> Option<Decimal> {
    match key {
        Atomic::Boolean(value) => Some(i64::from(*value).into()),
        Atomic::Moment(_, moment) => Some(Decimal::new(moment.instant(timezone), 9)),
        Atomic::Duration(_, span) => Some(Decimal::new(span.nanos() + i128::from(span.months()), 9)),
        _ => key.as_decimal(),
    }
}

impl SortKeys {
    /// Prepares keys, or gives `XPTY0004` if two have no order between them. Untyped values count as
    /// strings. An empty key is least and NaN next to it, or both are greatest.
    pub fn new(
        mut keys: Vec<Option<Atomic>>,
        collation: &Collation,
        timezone: i16,
        empty_greatest: bool,
    ) -> Result<Self> {
        let mut present = keys.iter().flatten();
        let first = present.next();
        let (mut floats, mut doubles) = (false, false);
        if let Some(first) = first {
            let mut checked = None;
            for key in present {
                if checked.replace(key.kind()) != Some(key.kind()) {
                    order(first, key, collation, timezone)?;
                }
            }
            floats = keys.iter().any(|key| matches!(key, Some(Atomic::Float(_))));
            doubles = keys.iter().any(|key| matches!(key, Some(Atomic::Double(_))));
        }
        let (empty, nan) = if empty_greatest { (u64::MAX, u64::MAX - 1) } else { (0, 1) };
        let head = |value: u64| value.clamp(RESERVED, u64::MAX - RESERVED);
        let heads = |of: &dyn Fn(&Atomic) -> u64, keys: &[Option<Atomic>]| -> Vec<u64> {
            keys.iter()
                .map(|key| key.as_ref().map_or(empty, |key| if key.is_nan() { nan } else { head(of(key)) }))
                .collect()
        };
        if doubles || floats {
            let promoted =
                |key: &Atomic| if doubles { key.number() } else { key.as_f32().unwrap_or_default().into() };
            return Ok(Self { heads: heads(&|key| double_head(promoted(key)), &keys), tails: Tails::None });
        }
        if keys.iter().flatten().all(|key| matches!(key, Atomic::Integer(n) if n.unsigned_abs() < 1 << 62)) {
            let heads = heads(&|key| key.as_i64().unwrap_or_default() as u64 ^ 1 << 63, &keys);
            return Ok(Self { heads, tails: Tails::None });
        }
        if first.is_some_and(|first| measure(first, timezone).is_some()) {
            let exact: Vec<_> = keys.iter().map(|key| measure(key.as_ref()?, timezone)).collect();
            let heads =
                exact.iter().map(|key| key.as_ref().map_or(empty, |key| double_head(key.to_f64()))).collect();
            return Ok(Self { heads, tails: Tails::Exact(exact) });
        }
        if !collation.is_codepoint() {
            keys.iter_mut().flatten().for_each(|key| *key = crate::key::collated(key, collation));
        }
        // Identifiers often share a prefix, which would leave every head the same.
        let mut all = keys.iter().filter(|key| key.is_some()).map(bytes);
        let start = all.next().unwrap_or_default();
        let shared = all
            .fold(start.len(), |len, key| start[..len].iter().zip(key).take_while(|(a, b)| a == b).count());
        let leading = |key| {
            let mut eight = [0; 8];
            eight.iter_mut().zip(&bytes(key)[shared..]).for_each(|(to, from)| *to = *from);
            head(u64::from_be_bytes(eight))
        };
        let heads = keys.iter().map(|key| if key.is_some() { leading(key) } else { empty }).collect();
        Ok(Self { heads, tails: Tails::Bytes(keys) })
    }

    /// The ascending order of two rows.
    #[inline]
    pub fn compare(&self, a: usize, b: usize) -> Ordering {
        self.heads[a].cmp(&self.heads[b]).then_with(|| match &self.tails {
            Tails::None => Ordering::Equal,
            Tails::Exact(keys) => keys[a].cmp(&keys[b]),
            Tails::Bytes(keys) => bytes(&keys[a]).cmp(bytes(&keys[b])),
        })
    }

    /// The rows in stable order by several columns, each of which is descending if its flag is set.
    pub fn sort(columns: &[(Self, bool)]) -> impl Iterator<Item = usize> + use<> {
        let mut rows: Vec<(u64, usize)> = columns.first().map_or_else(Vec::new, |(first, descending)| {
            first.heads.iter().map(|head| if *descending { !head } else { *head }).zip(0..).collect()
        });
        rows.sort_unstable_by_key(|(head, row)| u128::from(*head) << 64 | *row as u128);
        if !matches!(columns, [(Self { tails: Tails::None, .. }, _)]) {
            for tied in rows.chunk_by_mut(|a, b| a.0 == b.0).filter(|tied| tied.len() > 1) {
                tied.sort_by(|&(_, a), &(_, b)| {
                    let mut orders =
                        columns.iter().map(
                            |(keys, descending)| {
                                if *descending { keys.compare(b, a) } else { keys.compare(a, b) }
                            },
                        );
                    orders.find(|order| order.is_ne()).unwrap_or(Ordering::Equal)
                });
            }
        }
        rows.into_iter().map(|(_, row)| row)
    }
}
