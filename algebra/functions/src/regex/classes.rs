//! The sets of characters that XML Schema's escapes name.
//!
//! A set is right only up to the `ceiling` that it is asked for with: whole ones have hundreds of ranges.

use std::sync::{LazyLock, OnceLock};

use axml_xdm::lexical;
use regex_syntax::hir::{Class, ClassUnicode, ClassUnicodeRange, HirKind};

const CATEGORIES: [&str; 36] = [
    "L", "Lu", "Ll", "Lt", "Lm", "Lo", "M", "Mn", "Mc", "Me", "N", "Nd", "Nl", "No", "P", "Pc", "Pd", "Ps",
    "Pe", "Pi", "Pf", "Po", "Z", "Zs", "Zl", "Zp", "S", "Sm", "Sc", "Sk", "So", "C", "Cc", "Cf", "Co", "Cn",
];

pub(super) fn of(ranges: impl IntoIterator<Item = (char, char)>) -> ClassUnicode {
    ClassUnicode::new(ranges.into_iter().map(|(first, last)| ClassUnicodeRange::new(first, last)))
}

/// The ranges that hold a character up to the ceiling.
pub(super) fn up_to(class: &ClassUnicode, ceiling: char) -> &[ClassUnicodeRange] {
    &class.ranges()[..class.ranges().partition_point(|range| range.start() <= ceiling)]
}

fn cut(class: &ClassUnicode, ceiling: char) -> ClassUnicode {
    ClassUnicode::new(up_to(class, ceiling).iter().copied())
}

/// A class in the engine's own syntax.
fn parsed(class: &str) -> Option<ClassUnicode> {
    match regex_syntax::parse(class).ok()?.into_kind() {
        HirKind::Class(Class::Unicode(class)) => Some(class),
        HirKind::Literal(only) => Some(of(str::from_utf8(&only.0).ok()?.chars().map(|c| (c, c)))),
        _ => None,
    }
}

/// The characters of XML names that pass a test. Beyond the first plane they are one range.
fn name_class(test: fn(char) -> bool) -> ClassUnicode {
    let first_plane = ('\0'..='\u{ffff}').filter(|&c| c == ':' || test(c)).map(|c| (c, c));
    of(first_plane.chain([('\u{10000}', '\u{effff}')]))
}

/// `\s`, `\d`, `\w`, `\i`, `\c`, and in upper case their complements.
pub(super) fn multi_character(letter: char, ceiling: char) -> Option<ClassUnicode> {
    static NAME_START: LazyLock<ClassUnicode> = LazyLock::new(|| name_class(lexical::is_name_start));
    static NAME: LazyLock<ClassUnicode> = LazyLock::new(|| name_class(lexical::is_name_char));
    static DIGIT: LazyLock<Option<ClassUnicode>> = LazyLock::new(|| parsed(r"\p{Nd}"));
    static WORD: LazyLock<Option<ClassUnicode>> = LazyLock::new(|| parsed(r"[^\p{P}\p{Z}\p{C}]"));
    let mut class = match letter.to_ascii_lowercase() {
        's' => of([('\t', '\n'), ('\r', '\r'), (' ', ' ')]),
        'd' => cut(DIGIT.as_ref()?, ceiling),
        'w' => cut(WORD.as_ref()?, ceiling),
        'i' => cut(&NAME_START, ceiling),
        'c' => cut(&NAME, ceiling),
        _ => return None,
    };
    if letter.is_ascii_uppercase() {
        class.negate();
    }
    Some(class)
}

/// `\p{name}`: a general category, or a block after `Is`.
pub(super) fn property(name: &str, ceiling: char) -> Option<ClassUnicode> {
    static KNOWN: [OnceLock<Option<ClassUnicode>>; CATEGORIES.len()] =
        [const { OnceLock::new() }; CATEGORIES.len()];
    if let Some(name) = name.strip_prefix("Is") {
        return block(name);
    }
    let known = &KNOWN[CATEGORIES.iter().position(|category| *category == name)?];
    Some(cut(known.get_or_init(|| parsed(&format!(r"\p{{gc={name}}}"))).as_ref()?, ceiling))
}

fn block(name: &str) -> Option<ClassUnicode> {
    // XML Schema keeps the names of Unicode 3.1.
    let name = match name {
        "Greek" => "GreekandCoptic",
        "CombiningMarksforSymbols" => "CombiningDiacriticalMarksforSymbols",
        "PrivateUse" => {
            return Some(of([
                ('\u{e000}', '\u{f8ff}'),
                ('\u{f0000}', '\u{ffffd}'),
                ('\u{100000}', '\u{10fffd}'),
            ]));
        }
        "HighSurrogates" | "HighPrivateUseSurrogates" | "LowSurrogates" => return Some(of([])),
        name => name,
    };
    // A block starts at a multiple of sixteen.
    let mut blocks = ('\0'..=char::MAX).step_by(16).filter_map(unicode_blocks::find_unicode_block);
    let block = blocks.find(|block| block.name().bytes().filter(|&byte| byte != b' ').eq(name.bytes()))?;
    Some(of([(char::from_u32(block.start())?, char::from_u32(block.end())?)]))
}
