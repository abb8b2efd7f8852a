//! Functions on strings.

use std::borrow::Cow;
use std::ops::Range;

use axml_xdm::{Atomic, AtomicType, Error, Result, Sequence, Str, lexical, quoted};
use foldhash::HashMap;

use crate::args::Args;
use crate::builtin::on_text;
use crate::normal_form::Form;
use crate::sequences::window;
use crate::{Context, Declaration, characters, declare, work};

pub(crate) const FUNCTIONS: &[Declaration] = &[
    on_text("fn:string([$arg as item()? := .]) as xs:string", |_, text, args| match args.optional_item(0) {
        Some(item) => Ok(item.to_str()?.into()),
        None => Ok(text.into()),
    }),
    declare("fn:concat($arg1 as xs:anyAtomicType?, $arg2 as xs:anyAtomicType?, ...) as xs:string", concat),
    declare("fn:string-join($arg as xs:anyAtomicType*[, $separator as xs:string]) as xs:string", string_join),
    on_text(
        "fn:substring($arg as xs:string?, $start as xs:double[, $length as xs:double]) as xs:string",
        |context, text, args| {
            let wanted = window(args.double(1), args.optional_double(2));
            Ok(characters::substring(context, text, shared(context, args), wanted).into())
        },
    ),
    on_text("fn:string-length([$arg as xs:string? := string(.)]) as xs:integer", |context, text, args| {
        Ok(characters::length(context, text, shared(context, args)).into())
    }),
    on_text("fn:normalize-space([$arg as xs:string? := string(.)]) as xs:string", |context, text, args| {
        Ok(changed(context, args, lexical::collapse(text)))
    }),
    on_text("fn:normalize-unicode($arg as xs:string?[, $form as xs:string]) as xs:string", normalize_unicode),
    on_text("fn:upper-case($arg as xs:string?) as xs:string", |_, text, _| Ok(text.to_uppercase().into())),
    on_text("fn:lower-case($arg as xs:string?) as xs:string", |_, text, _| Ok(text.to_lowercase().into())),
    on_text(
        "fn:translate($arg as xs:string?, $from as xs:string, $to as xs:string) as xs:string",
        |_, text, args| Ok(translate(text, args.str(1), args.str(2)).into()),
    ),
    declare("fn:codepoints-to-string($arg as xs:integer*) as xs:string", codepoints_to_string),
    on_text("fn:string-to-codepoints($arg as xs:string?) as xs:integer*", |context, text, _| {
        work::collect(context, text.chars().map(|c| i64::from(u32::from(c))))
    }),
    declare("fn:codepoint-equal($a as xs:string?, $b as xs:string?) as xs:boolean?", |_, args| {
        Ok(args.optional_str(0).zip(args.optional_str(1)).map(|(a, b)| a == b).into())
    }),
    declare(
        "fn:compare($a as xs:string?, $b as xs:string?[, $collation as xs:string]) as xs:integer?",
        |context, args| {
            let collation = args.collation(2, context)?;
            Ok(args
                .optional_str(0)
                .zip(args.optional_str(1))
                .map(|(a, b)| collation.compare(a, b) as i64)
                .into())
        },
    ),
    declare(
        "fn:collation-key($key as xs:string[, $collation as xs:string]) as xs:base64Binary",
        |context, args| {
            Ok(Atomic::Binary(AtomicType::Base64Binary, args.collation(1, context)?.key(args.str(0)).into())
                .into())
        },
    ),
    on_text(
        "fn:contains($arg as xs:string?, $part as xs:string?[, $collation as xs:string]) as xs:boolean",
        |context, text, args| Ok(args.collation(2, context)?.contains(text, args.str(1))?.into()),
    ),
    on_text(
        "fn:starts-with($arg as xs:string?, $part as xs:string?[, $collation as xs:string]) as xs:boolean",
        |context, text, args| Ok(args.collation(2, context)?.starts_with(text, args.str(1))?.into()),
    ),
    on_text(
        "fn:ends-with($arg as xs:string?, $part as xs:string?[, $collation as xs:string]) as xs:boolean",
        |context, text, args| Ok(args.collation(2, context)?.ends_with(text, args.str(1))?.into()),
    ),
    on_text(
        "fn:substring-before($arg as xs:string?, $part as xs:string?[, $collation as xs:string]) as xs:string",
        |context, text, args| Ok(find(context, text, args)?.map_or("", |found| &text[..found.start]).into()),
    ),
    on_text(
        "fn:substring-after($arg as xs:string?, $part as xs:string?[, $collation as xs:string]) as xs:string",
        |context, text, args| Ok(find(context, text, args)?.map_or("", |found| &text[found.end..]).into()),
    ),
    declare(
        "fn:contains-token($input as xs:string*, $token as xs:string[, $collation as xs:string]) as xs:boolean",
        |context, args| {
            let (collation, token) = (args.collation(2, context)?, lexical::trim(args.str(1)));
            let strings =
                args[0].as_slice().unwrap_or_default().iter().filter_map(|item| item.as_atomic()?.as_str());
            Ok((!token.is_empty()
                && strings.flat_map(lexical::words).any(|word| collation.equal(word, token)))
            .into())
        },
    ),
];

/// The longest string that joining or replacing gives.
const MAX_STRING_BYTES: usize = 1 << 31;

/// Adds to a string, unless that makes it too long.
#[inline]
pub fn append(text: &mut Str, part: &str) -> Result<()> {
    if text.len() + part.len() > MAX_STRING_BYTES {
        return Err(string_too_long());
    }
    text.push_str(part);
    Ok(())
}

/// As [`append`], for a string that is not yet shared.
#[inline]
pub(crate) fn push(text: &mut String, part: &str) -> Result<()> {
    if text.len() + part.len() > MAX_STRING_BYTES {
        return Err(string_too_long());
    }
    text.try_reserve(part.len())
        .map_err(|_| Error::new("XPDY0130", "there is no memory for the string").fatal())?;
    text.push_str(part);
    Ok(())
}

#[cold]
fn string_too_long() -> Error {
    Error::new("XPDY0130", format!("the string would be longer than {MAX_STRING_BYTES} bytes"))
}

/// The first argument, unless it was only lent.
fn shared<'a>(context: &'a dyn Context, args: &'a [Sequence]) -> Option<&'a Str> {
    context.lent().or_else(|| args.optional_atomic(0)?.as_text())
}

/// A string made from the first argument, which is shared if it is the same.
fn changed(context: &dyn Context, args: &[Sequence], text: Cow<str>) -> Sequence {
    match (&text, shared(context, args)) {
        (Cow::Borrowed(text), Some(original)) if text.len() == original.len() => original.clone().into(),
        _ => text.into(),
    }
}

fn find(context: &dyn Context, text: &str, args: &[Sequence]) -> Result<Option<Range<usize>>> {
    args.collation(2, context)?.find(text, args.str(1))
}

fn concat(context: &mut dyn Context, args: &[Sequence]) -> Result<Sequence> {
    let mut text = Str::new();
    for value in (0..args.len()).filter_map(|index| args.optional_atomic(index)) {
        append(&mut text, &value.to_str())?;
        context.tick(text.len() / 64)?;
    }
    Ok(text.into())
}

fn string_join(context: &mut dyn Context, args: &[Sequence]) -> Result<Sequence> {
    if let Some(only) = args.optional_atomic(0) {
        return Ok(only.to_str().into());
    }
    let (mut text, mut separator) = (String::new(), "");
    work::each_atomic(context, &args[0], |value| {
        push(&mut text, separator)?;
        separator = args.str(1);
        match value.as_str() {
            Some(part) => push(&mut text, part),
            None => push(&mut text, &value.to_str()),
        }
    })?;
    Ok(text.into())
}

fn normalize_unicode(context: &mut dyn Context, text: &str, args: &[Sequence]) -> Result<Sequence> {
    let normal = match lexical::trim(args.optional_str(1).unwrap_or("NFC")).to_uppercase().as_str() {
        "" => text.into(),
        name => {
            let unknown =
                || Error::new("FOCH0003", format!("the normal form {} is not supported", quoted(name)));
            Form::named(name).ok_or_else(unknown)?.normalize(text)
        }
    };
    Ok(changed(context, args, normal))
}

fn translate(text: &str, from: &str, to: &str) -> String {
    let mut ascii = [None; 128];
    let mut others = HashMap::default();
    let mut replacements = to.chars();
    for c in from.chars() {
        let replacement = replacements.next();
        match ascii.get_mut(c as usize) {
            Some(slot) => slot.get_or_insert(replacement),
            None => others.entry(c).or_insert(replacement),
        };
    }
    let mut translated = String::with_capacity(text.len());
    let replacement = |c: char| ascii.get(c as usize).copied().unwrap_or_else(|| others.get(&c).copied());
    translated.extend(text.chars().filter_map(|c| replacement(c).unwrap_or(Some(c))));
    translated
}

fn codepoints_to_string(context: &mut dyn Context, args: &[Sequence]) -> Result<Sequence> {
    let mut text = String::new();
    work::each_atomic(context, &args[0], |code| {
        let c = code
            .as_i64()
            .and_then(|code| char::from_u32(code.try_into().ok()?))
            .filter(|c| lexical::is_char(*c));
        text.push(
            c.ok_or_else(|| Error::new("FOCH0001", format!("{code} is not the code of an XML character")))?,
        );
        Ok(())
    })?;
    Ok(text.into())
}
