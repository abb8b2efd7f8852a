//! How the keys and values of JSON and CSV become elements, without loss.
//!
//! A key names an element. What the name and the text cannot say goes in two attributes, [`KEY`]
//! and [`TYPE`], from which the writers restore the original.

use std::borrow::Cow;

use axml_tree::{Builder, Name, Symbol};
use axml_xdm::lexical::{is_char, is_name_char, is_name_start};
use foldhash::HashMap;

use crate::json::Unit;

/// The attribute that holds a key which is not an XML name. Backslashes, and characters that XML
/// forbids, are in it as JSON escapes.
pub const KEY: &str = "_key";
/// The attribute that marks a `number`, `boolean`, `null`, `array`, empty `object`, or a string
/// that is `escaped` as keys are because it holds a character that XML forbids.
pub const TYPE: &str = "_type";
/// The name of an array's members.
pub const ITEM: &str = "item";

/// The key with `_` for each character that a name may not hold, and before a first that may not start one.
pub(crate) fn xml_name(key: &str) -> String {
    let led = key.starts_with(|c| is_name_start(c) || !is_name_char(c));
    let rest = key.chars().map(|c| if is_name_char(c) { c } else { '_' });
    (!led).then_some('_').into_iter().chain(rest).collect()
}

/// The text with escapes for backslashes and for the characters that XML forbids.
pub(crate) fn escaped(units: impl Iterator<Item = Unit>, out: &mut String) -> &str {
    out.clear();
    for unit in units {
        match unit.xml() {
            Some('\\') | None => unit.push_escape(out),
            Some(c) => out.push(c),
        }
    }
    out
}

/// The [`TYPE`], if it needs one, and the text of a string.
pub(crate) fn string<I: Iterator<Item = Unit>>(
    units: impl Fn() -> I,
    out: &mut String,
) -> (Option<&'static str>, &str) {
    out.clear();
    if units().all(|unit| unit.xml().map(|c| out.push(c)).is_some()) {
        (None, out)
    } else {
        (Some("escaped"), escaped(units(), out))
    }
}

/// HTML's coercion to XML: a form feed is a space, and another forbidden character is U+FFFD.
pub(crate) fn characters(text: &str) -> Cow<'_, str> {
    let coerce = |c| match c {
        '\u{C}' => ' ',
        c if is_char(c) => c,
        _ => char::REPLACEMENT_CHARACTER,
    };
    if text.chars().all(is_char) { text.into() } else { text.chars().map(coerce).collect() }
}

/// The text as a comment can hold it.
pub(crate) fn comment(text: &str) -> String {
    let text = characters(text).replace('\r', "").replace("--", "- -").replace("--", "- -");
    if text.ends_with('-') { text + " " } else { text }
}

/// The element that stands for a key.
pub(crate) struct Label {
    name: Symbol,
    /// The key, where the name differs from it.
    key: Option<(Symbol, Box<str>)>,
}

impl Label {
    /// The label of a key that is already [`escaped`].
    pub fn new(key: &str) -> Self {
        let name = xml_name(key);
        Label {
            key: (name != key).then(|| (Name::local_only(KEY).into(), key.into())),
            name: Name::local_only(&name).into(),
        }
    }

    #[inline]
    pub fn start(&self, builder: &mut Builder) {
        builder.start_symbol(&self.name);
        if let Some((attribute, key)) = &self.key {
            builder.attribute_symbol(attribute, key);
        }
    }
}

/// The labels of the keys met so far.
#[derive(Default)]
pub(crate) struct Keys(HashMap<Box<str>, Label>);

impl Keys {
    /// Starts the element of a key that is already [`escaped`].
    #[inline]
    pub fn start(&mut self, key: &str, builder: &mut Builder) {
        match self.0.get(key) {
            Some(label) => label.start(builder),
            None => self.0.entry(key.into()).or_insert(Label::new(key)).start(builder),
        }
    }
}
