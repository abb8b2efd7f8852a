//! Functions that use regular expressions.

mod analyze;
mod classes;
mod engine;
mod pattern;
mod replacement;
mod run;
mod translate;

use axml_xdm::{Item, Result, Sequence, hold, lexical};

use crate::args::Args;
use crate::builtin::on_text;
use crate::strings::push;
use crate::{Context, Declaration, declare, work};
use pattern::Pattern;
use replacement::Replacement;

pub(crate) const FUNCTIONS: &[Declaration] = &[
    on_text("fn:matches($input as xs:string?, $pattern as xs:string[, $flags as xs:string]) as xs:boolean", matches),
    on_text(
        "fn:replace($input as xs:string?, $pattern as xs:string, $replacement as xs:string[, $flags as xs:string]) as xs:string",
        replace,
    ),
    on_text("fn:tokenize($input as xs:string?[, $pattern as xs:string[, $flags as xs:string]]) as xs:string*", tokenize),
    declare(
        "fn:analyze-string($input as xs:string?, $pattern as xs:string[, $flags as xs:string]) as element(fn:analyze-string-result)",
        analyze::analyze_string,
    )
    .makes_nodes(),
];

fn matches(_: &mut dyn Context, input: &str, args: &[Sequence]) -> Result<Sequence> {
    Ok(Item::from(Pattern::get(args.str(1), args.str(2), input)?.is_match(input)?).into())
}

fn replace(context: &mut dyn Context, input: &str, args: &[Sequence]) -> Result<Sequence> {
    let pattern = Pattern::get(args.str(1), args.str(3), input)?;
    let replacement = Replacement::parse(args.str(2), pattern.parents.len(), pattern.flags.literal)?;
    let (mut out, mut done) = (String::new(), 0);
    pattern.each_match(input, replacement.uses_groups(), |found| {
        let (whole, before) = (found.whole(), out.len());
        if done == 0 {
            out.reserve(input.len());
        }
        push(&mut out, &input[done..whole.start])?;
        replacement.expand(input, found, &mut out)?;
        done = whole.end;
        context.tick(1 + (out.len() - before) / size_of::<Item>())
    })?;
    if let (0, Some(unchanged)) = (done, args.optional_atomic(0)) {
        return Ok(Item::from(unchanged.to_str()).into());
    }
    push(&mut out, &input[done..])?;
    Ok(Item::from(out).into())
}

fn tokenize(context: &mut dyn Context, input: &str, args: &[Sequence]) -> Result<Sequence> {
    let Some(separator) = args.optional_str(1) else { return work::collect(context, lexical::words(input)) };
    if let (Some(mark), "", false) = (plain_character(separator), args.str(2), input.is_empty()) {
        return work::collect(context, input.split([mark]));
    }
    let (mut tokens, mut done) = (Vec::new(), 0);
    Pattern::get(separator, args.str(2), input)?.each_match(input, false, |found| {
        let whole = found.whole();
        tokens.push(Item::from(&input[done..whole.start]));
        done = whole.end;
        hold(tokens.len())?;
        context.tick(1)
    })?;
    tokens.extend((!input.is_empty()).then(|| Item::from(&input[done..])));
    Ok(tokens.into())
}

/// The character that a pattern stands for, if it is one with no special meaning.
fn plain_character(pattern: &str) -> Option<char> {
    pattern.parse().ok().filter(|&c| !translate::is_special(c))
}
