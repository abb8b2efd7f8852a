//! JSON text as the standard's `<map>`, `<array>` and `<string>` elements.

use axml_formats::json::Event;
use axml_tree::{Builder, Name, Sink};
use axml_xdm::{Error, Result, Sequence, Str, ns};
use foldhash::HashSet;

use super::{Duplicates, Reading, duplicate, malformed};

pub(super) fn parse(text: &str, reading: &Reading, base_uri: Option<&str>) -> Result<Sequence> {
    let [map, array, string, number, boolean, null] =
        ["map", "array", "string", "number", "boolean", "null"].map(|local| Name::new("", ns::FN, local));
    let [key_name, escaped_key, escaped] = ["key", "escaped-key", "escaped"].map(Name::local_only);
    let (mut parser, mut builder) = (super::parser(text), Builder::document());
    builder.meta().base = base_uri.map(Into::into);
    let (mut key_scratch, mut scratch) = (String::new(), String::new());
    // The keys of each open object or array, where duplicates matter.
    let mut seen: Vec<HashSet<Str>> = Vec::new();
    loop {
        let (mut event, mut key) = (parser.event().map_err(malformed)?, None);
        if let Event::Key(text) = event {
            let (name, depth) = (reading.string(text, &mut key_scratch)?, parser.depth());
            event = parser.event().map_err(malformed)?;
            if reading.duplicates != Duplicates::Retain && !seen[depth - 1].insert(name.into()) {
                if reading.duplicates == Duplicates::Reject {
                    return Err(duplicate(name));
                }
                while parser.depth() > depth {
                    parser.event().map_err(malformed)?;
                }
                continue;
            }
            key = Some(name);
        }
        let (name, content) = match event {
            Event::StartObject => (Some(&map), None),
            Event::StartArray => (Some(&array), None),
            Event::String(text) => (Some(&string), Some(reading.string(text, &mut scratch)?)),
            Event::Number(text) => (Some(&number), Some(text)),
            Event::Boolean(value) => (Some(&boolean), Some(if value { "true" } else { "false" })),
            Event::Null => (Some(&null), Some("")),
            Event::End | Event::Key(_) => (None, Some("")),
        };
        if let Some(name) = name {
            builder.start_element(name);
            if seen.is_empty() {
                builder.namespace("", ns::FN);
            }
        }
        if let Some(key) = key {
            builder.attribute(&key_name, key);
        }
        for (marker, text) in [(&escaped_key, key), (&escaped, content)] {
            if reading.escape && text.is_some_and(|text| text.contains('\\')) {
                builder.attribute(marker, "true");
            }
        }
        if let Some(content) = content {
            builder.text(content);
            builder.end_element();
        }
        seen.resize_with(parser.depth(), HashSet::default);
        if seen.is_empty() {
            parser.finish().map_err(malformed)?;
            let document = builder.finish().map_err(|error| Error::new("XPDY0130", error.to_string()))?;
            return Ok(document.into_root().into());
        }
    }
}
