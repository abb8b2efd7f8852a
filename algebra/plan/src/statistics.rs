//! What a peer tells of a sequence without shipping it.

use std::collections::BTreeSet;

use axml_xdm::{Atomic, Comparison, text_to_double};
use serde::{Deserialize, Serialize};

/// The number of buckets that keys fall in, which two to six peers share evenly.
pub const BUCKETS: usize = 60;

/// A sketch keeps so many of the least hashes, which counts distinct values to within about 9%.
const SKETCH: usize = 128;
/// Longer texts are not worth their room as the ends of a range.
const MAX_BOUND: usize = 100;
/// Fewer hashes than this say too little of how two sets overlap.
const MIN_SAMPLE: usize = 16;

/// Stands for the versions of some documents.
pub type Versions = [u8; 32];

/// The answer to a [`Probe`](crate::Probe).
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Statistics {
    /// Those of the documents that were measured.
    pub versions: Versions,
    pub items: u64,
    /// The size of the items as they would travel, before compression.
    pub bytes: u64,
    pub keys: Vec<Values>,
}

/// A set of values: its ranges, its buckets and a sketch. All that it rules out is truly absent.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Values {
    count: u64,
    bytes: u64,
    /// Some value is not text, and so may equal values that are written otherwise.
    typed: bool,
    /// The least and greatest by code point, unless some value is too long.
    texts: Option<(String, String)>,
    /// The least and greatest, if every value reads as a number.
    numbers: Option<(f64, f64)>,
    /// A bit for each bucket in use.
    buckets: u64,
    sketch: BTreeSet<u32>,
}

/// The bucket of a key. Stored collections are partitioned by it, so it never changes.
pub fn bucket(key: &str) -> usize {
    key.chars().fold(7, |hash, next| (hash * 31 + next as usize) % 1_000_003) % BUCKETS
}

/// The same on every peer, however it was built.
fn hash(text: &str) -> u32 {
    let mix = |state: u64| (state ^ (state >> 32)).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    (mix(text.bytes().fold(1, |state, byte| mix(state ^ u64::from(byte)))) >> 32) as u32
}

impl Values {
    /// Takes in one more value.
    pub fn add(&mut self, value: &Atomic) {
        let text = value.to_str();
        let number = || text_to_double(&text).ok().filter(|number| !number.is_nan());
        if self.count == 0 {
            self.texts = Some((text.to_string(), text.to_string()));
            self.numbers = Some((f64::INFINITY, f64::NEG_INFINITY));
        }
        self.numbers = self.numbers.and_then(|(low, high)| number().map(|n| (low.min(n), high.max(n))));
        match &mut self.texts {
            Some(_) if text.len() > MAX_BOUND => self.texts = None,
            Some((least, _)) if text.as_str() < least.as_str() => *least = text.to_string(),
            Some((_, greatest)) if text.as_str() > greatest.as_str() => *greatest = text.to_string(),
            _ => {}
        }
        self.count += 1;
        self.bytes += text.len() as u64 + 2;
        self.typed |= value.as_str().is_none();
        self.buckets |= 1 << bucket(&text);
        self.keep(hash(&text));
    }

    fn keep(&mut self, hash: u32) {
        if hash <= self.horizon() && self.sketch.insert(hash) && self.sketch.len() > SKETCH {
            self.sketch.pop_last();
        }
    }

    /// The sketch has the hash of every value whose hash is at most this.
    fn horizon(&self) -> u32 {
        self.sketch.last().copied().filter(|_| self.sketch.len() >= SKETCH).unwrap_or(u32::MAX)
    }

    /// The values of several sets together, as far as costs need them: it has no ranges.
    pub(crate) fn union<'a>(sets: impl IntoIterator<Item = &'a Self>) -> Self {
        let mut all = Self::default();
        for set in sets {
            (all.count, all.bytes) =
                (all.count.saturating_add(set.count), all.bytes.saturating_add(set.bytes));
            (all.typed, all.buckets) = (all.typed | set.typed, all.buckets | set.buckets);
            set.sketch.iter().for_each(|hash| all.keep(*hash));
        }
        all
    }

    /// So many different values, of which nothing else is known.
    pub(crate) fn supposed(count: u64) -> Self {
        let hashes =
            (1..=count.min(SKETCH as u64)).map(|rank| (u64::from(u32::MAX) * rank / (count + 1)) as u32);
        Self { count, bytes: 10 * count, typed: true, sketch: hashes.collect(), ..Self::default() }
    }

    /// About how many different values there are.
    pub(crate) fn distinct(&self) -> f64 {
        match self.horizon() {
            u32::MAX => self.sketch.len() as f64,
            horizon => {
                ((SKETCH - 1) as f64 * f64::from(u32::MAX) / f64::from(horizon)).min(self.count as f64)
            }
        }
    }

    /// The mean size of a value.
    pub(crate) fn width(&self) -> f64 {
        self.bytes as f64 / self.count.max(1) as f64
    }

    /// About what share of these values `other` has too. Without evidence, all.
    pub(crate) fn share_in(&self, other: &Self) -> f64 {
        let sample: Vec<_> = self.sketch.range(..=other.horizon()).collect();
        if self.typed || other.typed || sample.len() < MIN_SAMPLE {
            return 1.0;
        }
        let common = sample.iter().filter(|hash| other.sketch.contains(hash)).count();
        (common + 1) as f64 / (sample.len() + 1) as f64
    }

    /// False only if no value, taken as untyped, compares so with the constant. Text compares by code point.
    pub(crate) fn may_compare(&self, comparison: Comparison, constant: &Atomic) -> bool {
        fn in_range<T: PartialOrd>(comparison: Comparison, (least, greatest): (T, T), value: T) -> bool {
            match comparison {
                Comparison::Eq => least <= value && value <= greatest,
                Comparison::Ne => least != value || greatest != value,
                Comparison::Lt | Comparison::Le => comparison.holds(least.partial_cmp(&value)),
                Comparison::Gt | Comparison::Ge => comparison.holds(greatest.partial_cmp(&value)),
            }
        }
        match (constant.as_str(), constant.as_f64()) {
            _ if self.count == 0 => false,
            _ if self.typed => true,
            (Some(text), _) => {
                let is_sketched = || hash(text) > self.horizon() || self.sketch.contains(&hash(text));
                self.texts.as_ref().is_none_or(|(low, high)| in_range(comparison, (&**low, &**high), text))
                    && (comparison != Comparison::Eq
                        || self.buckets & 1 << bucket(text) != 0 && is_sketched())
            }
            (_, Some(number)) => self.numbers.is_none_or(|range| in_range(comparison, range, number)),
            _ => true,
        }
    }

    /// False only if the two sets have no text in common.
    pub(crate) fn may_meet(&self, other: &Self) -> bool {
        let are_whole = self.horizon() == u32::MAX && other.horizon() == u32::MAX;
        let ranges = self.texts.as_ref().zip(other.texts.as_ref());
        self.typed
            || other.typed
            || self.buckets & other.buckets != 0
                && ranges.is_none_or(|(ours, theirs)| ours.0 <= theirs.1 && theirs.0 <= ours.1)
                && !(are_whole && self.sketch.is_disjoint(&other.sketch))
    }
}

impl FromIterator<Atomic> for Values {
    fn from_iter<T: IntoIterator<Item = Atomic>>(values: T) -> Self {
        let mut set = Self::default();
        values.into_iter().for_each(|value| set.add(&value));
        set
    }
}

#[cfg(test)]
mod tests {
    use axml_xdm::{StaticContext, compare_untyped};

    use super::*;

    fn texts(numbers: impl IntoIterator<Item = i64>) -> Values {
        numbers.into_iter().map(|number| Atomic::untyped(number.to_string().as_str())).collect()
    }

    #[test]
    fn a_sketch_counts_distinct_values_and_their_overlap() {
        assert_eq!(texts((0..500).map(|n| n % 7)).distinct(), 7.0);
        let (low, high) = (texts((0..40_000).map(|n| n / 2)), texts(15_000..35_000));
        assert!((16_000.0..24_000.0).contains(&low.distinct()), "{}", low.distinct());
        assert!((28_000.0..42_000.0).contains(&Values::union([&low, &high]).distinct()));
        assert!((0.15..0.4).contains(&low.share_in(&high)), "{}", low.share_in(&high));
    }

    #[test]
    fn nothing_that_is_present_is_ruled_out() {
        use Comparison::*;
        let (statics, mut ruled_out) = (StaticContext::default(), 0);
        for members in [vec![], vec![5], vec![-3, 9, 10, 40], (0..400).map(|n| n * 3).collect()] {
            let set = texts(members.iter().copied());
            for number in (-5..50).chain(1190..1205) {
                assert!(set.may_meet(&texts([number])) || !members.contains(&number));
                for constant in [Atomic::Integer(number), Atomic::string(number.to_string().as_str())] {
                    for comparison in [Eq, Ne, Lt, Le, Gt, Ge] {
                        let holds = |member: &i64| {
                            compare_untyped(comparison, &member.to_string(), &constant, &statics, 0).unwrap()
                        };
                        let may = set.may_compare(comparison, &constant);
                        assert!(may || !members.iter().any(holds), "{members:?} {comparison:?} {constant:?}");
                        ruled_out += usize::from(!may && !members.is_empty());
                    }
                }
            }
        }
        assert!(ruled_out > 500, "{ruled_out}");
    }

    #[test]
    fn buckets_are_those_of_the_first_release() {
        assert_eq!([bucket(""), bucket("7"), bucket("é1")], [7, 32, 19]);
    }
}
