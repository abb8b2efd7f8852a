//! Aggregates that can be computed in pieces.

use axml_syntax::Expr;
use axml_xquery::analysis::standard_call;

/// Three templates. A piece is an array of atomic values.
#[derive(Clone, Copy)]
pub(super) struct Partial {
    /// From items to a piece.
    pub start: &'static str,
    /// From several pieces, in order, to one.
    pub merge: &'static str,
    /// From one piece to the aggregate's value.
    pub finish: &'static str,
}

/// Adding floating-point numbers in another order can change the last digit, unless they are
/// small whole numbers. A peer that meets others refuses, and the query is planned again.
const EXACT_SUM: &str = "let $terms := data($_0) return
    if (every $term in $terms satisfies $term instance of xs:decimal or $term instance of xs:duration
        or not($term instance of xs:float) and abs($term) lt 1e8 and $term mod 1 eq 0)
    then [sum($terms, ()), count($terms)] else error(QName('urn:axml:1', 'axml:inexact'))";
const ADD: &str = "let $pieces := $_0 return [sum($pieces?1, ()), sum($pieces?2)]";
pub(super) const AVERAGE: &str = "let $piece := $_0 return $piece?1 div $piece?2";

/// The pieces of an aggregate call, and its argument. With `ordered_sums`, a piece of a sum holds
/// all its terms.
pub(super) fn partial(call: &Expr, ordered_sums: bool) -> Option<(Partial, &Expr)> {
    let (name, [argument]) = standard_call(call)? else { return None };
    let (start, merge, finish) = match name {
        "count" => ("[count($_0)]", "[sum($_0?1)]", "$_0?1"),
        "sum" if ordered_sums => ("[data($_0)]", "[$_0?1]", "sum($_0?1)"),
        "avg" if ordered_sums => ("[data($_0)]", "[$_0?1]", "avg($_0?1)"),
        "sum" => (EXACT_SUM, ADD, "sum($_0?1)"),
        "avg" => (EXACT_SUM, ADD, AVERAGE),
        "min" => ("[min($_0)]", "[min($_0?1)]", "$_0?1"),
        "max" => ("[max($_0)]", "[max($_0?1)]", "$_0?1"),
        "exists" => ("[exists($_0)]", "[$_0?1 = true()]", "$_0?1"),
        "empty" => ("[exists($_0)]", "[$_0?1 = true()]", "not($_0?1)"),
        "distinct-values" => ("[distinct-values($_0)]", "[distinct-values($_0?1)]", "$_0?1"),
        "data" => ("[data($_0)]", "[$_0?1]", "$_0?1"),
        _ => return None,
    };
    Some((Partial { start, merge, finish }, argument))
}

/// As [`partial`], if the pieces give the same value in any order. Those that find they may not refuse,
/// as a sum does: of equal values that can be told apart, `min` and `max` give the first.
pub(super) fn in_any_order(call: &Expr, ordered_sums: bool) -> Option<(Partial, &Expr)> {
    macro_rules! extreme {
        ($function:literal) => {
            concat!(
                "let $best := ",
                $function,
                "($_0) return
                if (empty($best) or $best instance of xs:string or $best instance of xs:integer
                    or $best instance of xs:double and string($best) ne '-0')
                then [$best] else error(QName('urn:axml:1', 'axml:inexact'))"
            )
        };
    }
    let (pieces, argument) = partial(call, ordered_sums)?;
    let start = match standard_call(call)?.0 {
        "count" | "exists" | "empty" => pieces.start,
        _ if ordered_sums => return None,
        "sum" | "avg" => pieces.start,
        "min" => extreme!("min"),
        "max" => extreme!("max"),
        _ => return None,
    };
    Some((Partial { start, ..pieces }, argument))
}

/// Whether the call's pieces may refuse to be added.
pub(super) fn is_sum(call: &Expr) -> bool {
    matches!(standard_call(call), Some(("sum" | "avg", [_])))
}
