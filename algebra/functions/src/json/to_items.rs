//! JSON text as maps, arrays and atomic values.

use axml_formats::json::Event;
use axml_xdm::{Array, Atomic, MapBuilder, Result, Sequence, Str};

use super::{Duplicates, Reading, duplicate, malformed};

pub(super) fn parse(text: &str, reading: &Reading) -> Result<Sequence> {
    let mut parser = super::parser(text);
    let mut scratch = String::new();
    // The members of all open objects and arrays, so that each is built once, at its exact size.
    let (mut keys, mut values) = (Vec::<Str>::new(), Vec::<Sequence>::new());
    // For each of them: whether it is an object, and where its values start.
    let mut open = Vec::new();
    loop {
        match parser.event().map_err(malformed)? {
            Event::StartObject => open.push((true, values.len())),
            Event::StartArray => open.push((false, values.len())),
            Event::Key(key) => keys.push(reading.string(key, &mut scratch)?.into()),
            Event::String(text) => values.push(reading.string(text, &mut scratch)?.into()),
            Event::Number(number) => values.push(axml_xdm::text_to_double(number)?.into()),
            Event::Boolean(value) => values.push(value.into()),
            Event::Null => values.push(Sequence::empty()),
            Event::End => {
                let (is_object, first) = open.pop().unwrap_or_default();
                let members = values.drain(first..);
                let value = if is_object {
                    object(keys.drain(keys.len() - members.len()..).zip(members), reading.duplicates)?
                } else {
                    Array::new(members.collect()).into()
                };
                values.push(value);
            }
        }
        if open.is_empty() {
            parser.finish().map_err(malformed)?;
            return Ok(values.pop().unwrap_or_default());
        }
    }
}

fn object(
    members: impl ExactSizeIterator<Item = (Str, Sequence)>,
    duplicates: Duplicates,
) -> Result<Sequence> {
    let mut map = MapBuilder::with_capacity(members.len());
    for (key, value) in members {
        match (map.insert(Atomic::String(key.clone()), value), duplicates) {
            (Some(_), Duplicates::Reject) => return Err(duplicate(&key)),
            (Some(first), Duplicates::UseFirst) => drop(map.insert(Atomic::String(key), first)),
            _ => {}
        }
    }
    Ok(map.finish().into())
}
