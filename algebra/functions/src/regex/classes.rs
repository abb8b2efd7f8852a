//! The sets of characters that XML Schema's escapes name.

use std::sync::LazyLock;

use axml_xdm::lexical;
use regex_syntax::hir::{Class, ClassUnicode, ClassUnicodeRange, HirKind};

const CATEGORIES: &str =
    "L Lu Ll Lt Lm Lo M Mn Mc Me N Nd Nl No P Pc Pd Ps Pe Pi Pf Po Z Zs Zl Zp S Sm Sc Sk So C Cc Cf Co Cn";

pub(super) fn of(ranges: impl IntoIterator<Item = (char, char)>) -> ClassUnicode {
    ClassUnicode::new(ranges.into_iter().map(|(first, last)| ClassUnicodeRange::new(first, last)))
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
pub(super) fn multi_character(letter: char) -> Option<ClassUnicode> {
    static NAME_START: LazyLock<ClassUnicode> = LazyLock::new(|| name_class(lexical::is_name_start));
    static NAME: LazyLock<ClassUnicode> = LazyLock::new(|| name_class(lexical::is_name_char));
    static DIGIT: LazyLock<Option<ClassUnicode>> = LazyLock::new(|| parsed(r"\p{Nd}"));
    static WORD: LazyLock<Option<ClassUnicode>> = LazyLock::new(|| parsed(r"[^\p{P}\p{Z}\p{C}]"));
    let mut class = match letter.to_ascii_lowercase() {
        's' => of([('\t', '\n'), ('\r', '\r'), (' ', ' ')]),
        'd' => DIGIT.clone()?,
        'w' => WORD.clone()?,
        'i' => NAME_START.clone(),
        'c' => NAME.clone(),
        _ => return None,
    };
    if letter.is_ascii_uppercase() {
        class.negate();
    }
    Some(class)
}

/// `\p{name}`: a general category, or a block after `Is`.
pub(super) fn property(name: &str) -> Option<ClassUnicode> {
    match name.strip_prefix("Is") {
        Some(name) => block(name),
        None if CATEGORIES.split(' ').any(|known| known == name) => parsed(&format!(r"\p{{gc={name}}}")),
        None => None,
    }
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
