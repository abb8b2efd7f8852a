//! `fn:random-number-generator`. It is repeatable, and not for secrets.

use std::hash::BuildHasher;

use axml_tree::Name;
use axml_xdm::{
    Atomic, AtomicType, Callable, Function, ItemType, Map, Occurrence, Result, Sequence, SequenceType,
    Signature,
};
use fastrand::Rng;

use crate::args::Args;
use crate::{Declaration, declare};

pub(crate) const FUNCTIONS: &[Declaration] = &[declare(
    "fn:random-number-generator([$seed as xs:anyAtomicType?]) as map(xs:string, item())",
    |context, args| {
        let seed = args
            .optional_atomic(0)
            .cloned()
            .unwrap_or_else(|| Atomic::Moment(AtomicType::DateTime, context.now()));
        Ok(generator(foldhash::quality::FixedState::default().hash_one(seed.to_str())))
    },
)
.uses_clock()];

fn generator(seed: u64) -> Sequence {
    let mut rng = Rng::with_seed(seed);
    let number = rng.f64();
    let mut step =
        |params, result| Function::new(Step { seed: rng.u64(..), signature: Signature { params, result } });
    let map = ItemType::Map(AtomicType::String, Box::new(SequenceType::new(ItemType::Item, Occurrence::One)));
    let entries = [
        ("number".into(), number.into()),
        ("next".into(), step(vec![], SequenceType::new(map, Occurrence::One)).into()),
        ("permute".into(), step(vec![SequenceType::ANY], SequenceType::ANY).into()),
    ];
    Map::from_iter(entries).into()
}

/// `next` if it has no parameter, and `permute` if it has one.
struct Step {
    seed: u64,
    signature: Signature,
}

impl Callable for Step {
    fn name(&self) -> Option<&Name> {
        None
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn call(&self, args: &[Sequence]) -> Result<Sequence> {
        let Some(items) = args.first() else { return Ok(generator(self.seed)) };
        axml_xdm::hold(items.len())?;
        let mut items = items.clone().into_vec();
        Rng::with_seed(self.seed).shuffle(&mut items);
        Ok(items.into())
    }
}
