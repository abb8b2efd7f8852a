//! Learns which stretches of a reply are built from its request, and how.
//!
//! Each place where a form of a hint stands in a reply is a candidate. It is believed if a reply to
//! another value of that hint has the same form of it after the same text, so a chance match drops out.

use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};

use super::{Example, Hints};

/// The most bytes before a place that identify it.
const CONTEXT: usize = 6;
/// The hints of a request, words of a hint, and places of a reply that are looked at.
const MAX_HINTS: usize = 16;
const MAX_WORDS: usize = 4;
const MAX_PLACES: usize = 256;
const MAX_WITNESSES: usize = 3;

const FORMS: [fn(&str) -> String; 9] = [
    |text| text.into(),
    |text| text.replace('&', "&amp;").replace('<', "&lt;"),
    |text| text.replace(' ', "+"),
    |text| text.replace(' ', "_"),
    |text| utf8_percent_encode(text, NON_ALPHANUMERIC).to_string(),
    |text| text.to_lowercase().replace(' ', "-"),
    |text| text.to_lowercase().replace(' ', "_"),
    str::to_lowercase,
    str::to_uppercase,
];

/// One way to make a string from a request: a form of a hint, or of one word of it.
#[derive(Clone, Copy)]
struct Recipe {
    hint: usize,
    word: Option<usize>,
    form: usize,
}

impl Recipe {
    fn all(hints: &Hints) -> impl Iterator<Item = Self> {
        let hints = hints.0.len().min(MAX_HINTS);
        [None].into_iter().chain((0..MAX_WORDS).map(Some)).flat_map(move |word| {
            (0..hints).flat_map(move |hint| (0..FORMS.len()).map(move |form| Self { hint, word, form }))
        })
    }

    fn make(self, hints: &Hints) -> Option<String> {
        let whole = hints.0.get(self.hint)?;
        let mut words = whole.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty());
        let part = self.word.map_or(Some(whole.as_str()), |word| words.nth(word))?;
        Some(FORMS[self.form](part)).filter(|text| !text.is_empty())
    }
}

struct Place {
    start: usize,
    end: usize,
    text: String,
    /// The other examples that bear it out.
    support: usize,
}

fn text(example: &Example) -> Option<&str> {
    std::str::from_utf8(&example.reply.body).ok()
}

/// The reply of `base` as it would be for `hints`, if any of it depends on where they differ.
pub fn rebuild(base: &Example, others: &[&Example], hints: &Hints) -> Option<String> {
    let body = text(base)?;
    let mut places: Vec<_> =
        Recipe::all(hints).flat_map(|recipe| places(recipe, base, others, hints)).flatten().collect();
    // The sort is stable, so of equals the plainest recipe wins.
    places.sort_by_key(|place| (place.start, std::cmp::Reverse((place.end, place.support))));
    let (mut rebuilt, mut done) = (String::new(), 0);
    for place in places {
        if place.start >= done {
            rebuilt.extend([&body[done..place.start], &place.text]);
            done = place.end;
        }
    }
    (done > 0).then(|| rebuilt + &body[done..])
}

fn places(recipe: Recipe, base: &Example, others: &[&Example], hints: &Hints) -> Option<Vec<Place>> {
    let (body, old) = (text(base)?, recipe.make(&base.hints)?);
    let new = recipe.make(hints).filter(|new| *new != old)?;
    let differing = others.iter().filter_map(|other| Some((text(other)?, recipe.make(&other.hints)?)));
    let witnesses: Vec<_> = differing.filter(|(_, theirs)| *theirs != old).take(MAX_WITNESSES).collect();
    let place = |(start, _): (usize, &str)| {
        let (before, end) =
            (&body[body.floor_char_boundary(start.saturating_sub(CONTEXT))..start], start + old.len());
        let support =
            witnesses.iter().filter(|(body, theirs)| body.contains(&format!("{before}{theirs}"))).count();
        // With no witness, a match is believed only if it is a whole word.
        let is_word =
            !before.ends_with(char::is_alphanumeric) && !body[end..].starts_with(char::is_alphanumeric);
        (support > 0 || witnesses.is_empty() && is_word).then(|| Place {
            start,
            end,
            text: new.clone(),
            support,
        })
    };
    Some(body.match_indices(&old).take(MAX_PLACES).filter_map(place).collect())
}
