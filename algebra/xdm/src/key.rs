//! Atomic values as keys of hash tables.

use std::hash::{BuildHasher, Hash, Hasher};
use std::sync::LazyLock;

use crate::{Atomic, AtomicType, Collation, Decimal, equal};

/// A value as `group by` and `fn:distinct-values` compare it: by `eq`, with NaN equal to itself,
/// untyped values as strings, and values that cannot be compared unequal.
#[derive(Clone, Debug)]
pub struct Key(Atomic);

impl Key {
    /// The key of a value under a collation and the implicit timezone.
    #[inline]
    pub fn new(value: &Atomic, collation: &Collation, timezone: i16) -> Self {
        Self(match value {
            Atomic::Moment(kind, moment) => {
                Atomic::Moment(*kind, moment.with_timezone(moment.timezone().or(Some(timezone))))
            }
            _ if collation.is_codepoint() => value.clone(),
            _ => collated(value, collation),
        })
    }
}

/// A string as the bytes of its collation key, and any other value as it is.
pub(crate) fn collated(value: &Atomic, collation: &Collation) -> Atomic {
    value
        .as_str()
        .map_or_else(|| value.clone(), |text| Atomic::Binary(AtomicType::String, collation.key(text).into()))
}

impl PartialEq for Key {
    #[inline]
    fn eq(&self, other: &Self) -> bool {
        crate::deep_equal::same_value(&self.0, &other.0, &Collation::Codepoint, 0)
    }
}

impl Eq for Key {}

impl Hash for Key {
    #[inline]
    fn hash<H: Hasher>(&self, state: &mut H) {
        let Some(mut number) = self.0.as_f64() else { return hash_value(&self.0, state) };
        // A float equals both the double it widens to and the decimal it was written as.
        let float = number as f32;
        if f64::from(float) == number
            && !(float.abs() < 16_777_216.0 && (float * 8.0) as i32 as f32 == float * 8.0)
        {
            number = ecow::eco_format!("{float:e}").parse().unwrap_or(number);
        }
        hash_number(number, state);
    }
}

#[inline]
fn hash_number(number: f64, state: &mut impl Hasher) {
    state.write_u64(if number.is_nan() { 1 } else { (number + 0.0).to_bits() });
}

#[inline]
fn hash_value(value: &Atomic, state: &mut impl Hasher) {
    match value {
        Atomic::Untyped(text)
        | Atomic::String(text)
        | Atomic::AnyUri(text)
        | Atomic::OtherString(_, text) => {
            state.write(text.as_bytes());
        }
        Atomic::QName(name) => name.hash(state),
        Atomic::Moment(_, moment) => moment.instant(0).hash(state),
        Atomic::Duration(_, duration) => duration.hash(state),
        Atomic::Binary(_, bytes) => state.write(bytes),
        _ => hash_number(value.number(), state),
    }
}

/// A hash that agrees with [`same_key`].
#[inline]
pub(crate) fn key_hash(key: &Atomic) -> u64 {
    static STATE: LazyLock<foldhash::quality::RandomState> = LazyLock::new(Default::default);
    let mut state = STATE.build_hasher();
    match key {
        // Long integers that are near each other round to one double.
        _ if key.as_f64().is_some_and(|number| number.abs() >= 9e15) => exact(key).hash(&mut state),
        // So do long decimals. Only one that is exactly a double has to hash as that does.
        Atomic::Decimal(long)
            if !long.is_short() && Decimal::from_f64(long.to_f64()).as_ref() != Some(long) =>
        {
            long.hash(&mut state)
        }
        _ => hash_value(key, &mut state),
    }
    state.finish()
}

fn exact(number: &Atomic) -> Option<Decimal> {
    number.as_decimal().or_else(|| Decimal::from_f64(number.as_f64()?))
}

/// Whether two values are one key of a map: `op:same-key`.
#[inline]
pub(crate) fn same_key(a: &Atomic, b: &Atomic) -> bool {
    match (a, b) {
        (Atomic::Integer(a), Atomic::Integer(b)) => a == b,
        (Atomic::String(a) | Atomic::Untyped(a), Atomic::String(b) | Atomic::Untyped(b)) => a == b,
        _ => same_other_key(a, b),
    }
}

fn same_other_key(a: &Atomic, b: &Atomic) -> bool {
    match (a, b) {
        (Atomic::Moment(_, x), Atomic::Moment(_, y)) if x.timezone().is_some() != y.timezone().is_some() => {
            false
        }
        (Atomic::Float(_) | Atomic::Double(_), Atomic::Float(_) | Atomic::Double(_)) => {
            a.number() == b.number() || a.is_nan() && b.is_nan()
        }
        _ if a.is_numeric() => b.is_numeric() && exact(a) == exact(b),
        _ => equal(a, b, &Collation::Codepoint, 0) == Some(true),
    }
}
