//! Bloom filters over text, which stand in for large sets of keys.
//!
//! A filter travels as one binary value, and its receiver gets a function that tests keys against it.
//! The function is false only if no key can equal one of the set by code points.

use std::sync::{Arc, LazyLock};

use axml_tree::Name;
use axml_xdm::{Atomic, AtomicType, Callable, Function, Item, Occurrence, Result, Sequence};
use axml_xdm::{SequenceType, Signature};

use crate::errors::malformed;

/// With these, about one absent key in 300 passes.
const BITS_PER_KEY: usize = 12;
const PROBES: usize = 7;

/// The bits of a key, among so many bytes. They are the same on every peer, however it was built.
fn bits_of(key: &str, bytes: usize) -> impl Iterator<Item = (usize, u8)> {
    let mut crc = flate2::Crc::new();
    crc.update(key.as_bytes());
    let mut state = u64::from(crc.sum());
    (0..PROBES).map(move |_| {
        state = (state ^ (state >> 29)).wrapping_add(1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        let bit = (u128::from(state) * (8 * bytes as u128)) >> 64;
        ((bit / 8) as usize, 1 << (bit % 8))
    })
}

/// The filter of these keys. If one is not text, it may equal any text, so everything passes.
pub fn pack(keys: &Sequence) -> Result<Sequence> {
    let (mut bits, mut all_text) = (vec![0; 1 + keys.len() * BITS_PER_KEY / 8], true);
    keys.atomize_with(|key| {
        match key.as_str() {
            Some(text) => bits_of(text, bits.len()).for_each(|(byte, bit)| bits[byte] |= bit),
            None => all_text = false,
        }
        Ok(())
    })?;
    let bits = if all_text { bits } else { vec![u8::MAX] };
    Ok(Item::from(Atomic::Binary(AtomicType::Base64Binary, bits.into())).into())
}

/// The function for each filter in a batch.
pub fn unpack(batch: Sequence) -> Result<Sequence> {
    let function = |item: Item| match item {
        Item::Atomic(Atomic::Binary(_, bits)) if !bits.is_empty() => {
            Ok(Item::Function(Function::new(Filter(bits))))
        }
        _ => Err(malformed("a filter is missing")),
    };
    batch.into_iter().map(function).collect()
}

struct Filter(Arc<[u8]>);

impl Callable for Filter {
    fn name(&self) -> Option<&Name> {
        None
    }

    fn signature(&self) -> &Signature {
        static SIGNATURE: LazyLock<Signature> = LazyLock::new(|| Signature {
            params: vec![SequenceType::ANY],
            result: SequenceType::atomic(AtomicType::Boolean, Occurrence::One),
        });
        &SIGNATURE
    }

    fn call(&self, args: &[Sequence]) -> Result<Sequence> {
        let is_set = |text: &str| bits_of(text, self.0.len()).all(|(byte, bit)| self.0[byte] & bit != 0);
        let mut passes = false;
        for keys in args {
            keys.atomize_with(|key| {
                passes = passes || key.as_str().is_none_or(is_set);
                Ok(())
            })?;
        }
        Ok(Item::from(Atomic::Boolean(passes)).into())
    }
}
