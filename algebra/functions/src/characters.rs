//! Counts and finds characters in UTF-8. Long strings get an index, as queries walk them by position.

use std::ops::Range;

use axml_xdm::Str;

use crate::Context;

/// The characters between two marks of an index.
const STRIDE: usize = 32;
/// Up to here, scanning is quicker than asking for the index.
const NEAR: usize = 512;

pub(crate) struct Indexed {
    /// Holding the string keeps its address its own.
    text: Str,
    length: Option<usize>,
    /// The byte of every `STRIDE`th character, as far as has been asked.
    marks: Vec<usize>,
}

fn with_index<T>(context: &dyn Context, text: &Str, read: impl FnOnce(&mut Indexed) -> T) -> T {
    let is_it = |known: &Indexed| std::ptr::eq(known.text.as_str(), text.as_str());
    read(context.memo().notes().strings.get(is_it, || Indexed {
        text: text.clone(),
        length: None,
        marks: vec![0],
    }))
}

/// The byte at which so many characters have gone by.
#[inline]
fn offset(text: &str, characters: usize) -> usize {
    match text.as_bytes().get(..characters) {
        None => text.len(),
        Some(bytes) if bytes.is_ascii() => characters,
        Some(_) => {
            let mut rest = text.chars();
            rest.nth(characters - 1);
            text.len() - rest.as_str().len()
        }
    }
}

/// `shared` is the same text, if it can be indexed.
pub(crate) fn length(context: &dyn Context, text: &str, shared: Option<&Str>) -> usize {
    let count = || if text.is_ascii() { text.len() } else { text.chars().count() };
    match shared.filter(|_| text.len() > NEAR) {
        Some(shared) => with_index(context, shared, |index| *index.length.get_or_insert_with(count)),
        None => count(),
    }
}

pub(crate) fn substring<'a>(
    context: &dyn Context,
    text: &'a str,
    shared: Option<&Str>,
    characters: Range<usize>,
) -> &'a str {
    let (mut rest, mut skip) = (text, characters.start);
    if let Some(shared) = shared.filter(|_| (NEAR..text.len()).contains(&skip)) {
        let mark = with_index(context, shared, |Indexed { marks, .. }| {
            while marks.len() <= skip / STRIDE {
                let last = marks[marks.len() - 1];
                marks.push(last + offset(&text[last..], STRIDE));
            }
            marks[skip / STRIDE]
        });
        (rest, skip) = (&rest[mark..], skip % STRIDE);
    }
    let rest = &rest[offset(rest, skip)..];
    &rest[..offset(rest, characters.len())]
}
