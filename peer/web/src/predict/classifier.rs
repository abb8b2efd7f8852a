//! Nearest neighbours, with each hint weighted by how well it has told replies apart.

use std::hash::{BuildHasher, RandomState};

use super::{Example, Hints};

/// What agreeing on a hint is worth when nothing is known of it.
const PRIOR: f64 = 0.01;

/// The examples, from the likeliest to have this request's reply. Ties go to the commoner reply, then the later.
pub fn rank<'a>(hints: &Hints, examples: &'a [Example]) -> Vec<&'a Example> {
    let hasher = RandomState::new();
    let classes: Vec<_> = examples.iter().map(|example| hasher.hash_one(&example.reply.body)).collect();
    let weights: Vec<_> =
        (0..hints.0.len()).map(|hint| PRIOR + relevance(hint, examples, &classes)).collect();
    let mut scored: Vec<_> = examples
        .iter()
        .zip(&classes)
        .map(|(example, class)| {
            let shared = example.hints.0.iter().zip(&hints.0).zip(&weights).filter(|((a, b), _)| a == b);
            let likeness: f64 = shared.map(|(_, weight)| weight).sum();
            (likeness, classes.iter().filter(|other| *other == class).count(), example)
        })
        .collect();
    scored.sort_by(|a, b| b.0.total_cmp(&a.0).then(b.1.cmp(&a.1)));
    scored.into_iter().map(|(.., example)| example).collect()
}

/// Of the pairs of examples that agree on a hint, the share that have the same reply.
fn relevance(hint: usize, examples: &[Example], classes: &[u64]) -> f64 {
    let pairs = (0..examples.len()).flat_map(|a| (0..a).map(move |b| (a, b)));
    let agreeing = pairs.filter(|&(a, b)| examples[a].hints.0.get(hint) == examples[b].hints.0.get(hint));
    let (same, all) =
        agreeing.fold((0, 1), |(same, all), (a, b)| (same + u32::from(classes[a] == classes[b]), all + 1));
    f64::from(same) / f64::from(all)
}
