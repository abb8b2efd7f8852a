//! DTD content models, in which services and calls declare what they return.

use std::collections::BTreeSet;

use axml_tree::{Document, Kind, NodeId};
use axml_xdm::{Error, Result, lexical};
use foldhash::HashSet;

use crate::call::bare;
use crate::demand::Edge;
use crate::label::Label;

/// How deep parentheses may nest.
const MAX_NESTING: isize = 64;

/// The symbol of text that is not all white space.
pub const TEXT: &str = "#PCDATA";

/// The symbol of a call element: `call:s` for the service `s` at any peer.
pub fn call_symbol(doc: &Document, call: NodeId) -> String {
    format!("call:{}", bare(doc.attribute(call, "", "service").unwrap_or_default()))
}

/// Each repetition, by its address, with the positions from which it has been matched.
type Tried = HashSet<(*const ContentModel, usize)>;

/// A regular expression over element names, `#PCDATA`, and `call:s` for a call to service `s`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ContentModel {
    /// `ANY`
    Any,
    /// One symbol.
    Symbol(String),
    /// `(a, b)`, or `EMPTY` if there are no members.
    Sequence(Vec<ContentModel>),
    /// `(a | b)`
    Choice(Vec<ContentModel>),
    /// `a+`. `a?` and `a*` are choices with the empty sequence.
    Repeat(Box<ContentModel>),
}

impl ContentModel {
    /// Reads a model.
    pub fn parse(text: &str) -> Result<Self> {
        let mut open = 0;
        for byte in text.bytes() {
            open += isize::from(byte == b'(') - isize::from(byte == b')');
            if open > MAX_NESTING {
                let message = format!("the groups of a content model nest more than {MAX_NESTING} deep");
                return Err(Error::axml("call", message));
            }
        }
        let mut rest = text.trim();
        let model = match rest {
            "ANY" => return Ok(Self::Any),
            "EMPTY" => return Ok(Self::Sequence(Vec::new())),
            _ => Self::particle(&mut rest).filter(|_| rest.is_empty()),
        };
        model.ok_or_else(|| {
            let place = if rest.is_empty() { "its end".into() } else { format!("{rest:?}") };
            Error::axml("call", format!("{text:?} is not a content model: it cannot be read at {place}"))
                .with_hint("write it as in a DTD, such as \"(title, t*)\"")
        })
    }

    fn particle(rest: &mut &str) -> Option<Self> {
        let eat = |rest: &mut &str, token: char| {
            rest.strip_prefix(token).map(|after| *rest = after.trim_start()).is_some()
        };
        let model = if eat(rest, '(') {
            let mut members = vec![Self::particle(rest)?];
            let separator = if rest.starts_with('|') { '|' } else { ',' };
            while eat(rest, separator) {
                members.push(Self::particle(rest)?);
            }
            eat(rest, ')').then_some(if separator == '|' {
                Self::Choice(members)
            } else {
                Self::Sequence(members)
            })?
        } else {
            let (word, after) = rest.split_at(
                rest.find(|c: char| c.is_whitespace() || "(),|?*+".contains(c)).unwrap_or(rest.len()),
            );
            let is_call = word.strip_prefix("call:").is_some_and(|service| !service.is_empty());
            (word == TEXT || is_call || word.splitn(2, ':').all(lexical::is_ncname))
                .then(|| *rest = after.trim_start())?;
            let symbol = Self::Symbol(word.into());
            if word == TEXT { Self::Repeat(symbol.into()).optional() } else { symbol }
        };
        Some(match ['?', '*', '+'].into_iter().find(|&suffix| eat(rest, suffix)) {
            Some('?') => model.optional(),
            Some('*') => Self::Repeat(model.into()).optional(),
            Some(_) => Self::Repeat(model.into()),
            None => model,
        })
    }

    fn optional(self) -> Self {
        Self::Choice(vec![Self::Sequence(Vec::new()), self])
    }

    fn any_symbol(&self, test: &impl Fn(&str) -> bool) -> bool {
        match self {
            Self::Any => true,
            Self::Symbol(symbol) => test(symbol),
            Self::Sequence(members) | Self::Choice(members) => {
                members.iter().any(|member| member.any_symbol(test))
            }
            Self::Repeat(member) => member.any_symbol(test),
        }
    }

    /// Whether results of this type can hold a node with the label, along the edge.
    pub(crate) fn admits(&self, edge: Edge, label: &Label) -> bool {
        // White space, comments and processing instructions may stand anywhere.
        [Kind::Text, Kind::Comment, Kind::Pi].into_iter().any(|kind| label.allows(kind))
            || self.any_symbol(&|symbol| {
                let named = || label.local().is_none_or(|local| symbol.rsplit(':').next() == Some(local));
                symbol != TEXT
                    && (symbol.starts_with("call:")
                        || edge == Edge::Descendant
                        || label.allows(Kind::Element) && named())
            })
    }

    /// Whether it still holds when any symbols are left out, so that part of an answer can be checked.
    pub(crate) fn allows_omissions(&self) -> bool {
        let free = |model: &Self| !model.any_symbol(&|symbol| !model.accepts(&[symbol]));
        match self {
            Self::Any => true,
            Self::Symbol(_) | Self::Repeat(_) => false,
            Self::Sequence(members) => members.iter().all(Self::allows_omissions),
            Self::Choice(members) => {
                self.accepts(&[] as &[&str])
                    && members.iter().all(|member| match member {
                        Self::Symbol(_) => true,
                        Self::Repeat(inner) => free(inner),
                        other => other.allows_omissions(),
                    })
            }
        }
    }

    /// Whether a sequence of symbols is of this type.
    pub fn accepts(&self, symbols: &[impl AsRef<str>]) -> bool {
        self.ends(symbols, BTreeSet::from([0]), &mut Tried::default()).contains(&symbols.len())
    }

    /// Where a match can end, given where it can start. A repetition leaves out the starts that it has
    /// tried, as their ends have been passed on already. That keeps the work linear.
    fn ends(
        &self,
        symbols: &[impl AsRef<str>],
        starts: BTreeSet<usize>,
        tried: &mut Tried,
    ) -> BTreeSet<usize> {
        match self {
            Self::Any => BTreeSet::from([symbols.len()]),
            Self::Symbol(wanted) => {
                let fits = |&at: &usize| symbols.get(at).is_some_and(|symbol| symbol.as_ref() == wanted);
                starts.into_iter().filter(fits).map(|at| at + 1).collect()
            }
            Self::Sequence(members) => {
                members.iter().fold(starts, |starts, member| member.ends(symbols, starts, tried))
            }
            Self::Choice(members) => {
                members.iter().flat_map(|member| member.ends(symbols, starts.clone(), tried)).collect()
            }
            Self::Repeat(member) => {
                let (mut all, mut fresh) = (BTreeSet::new(), starts);
                loop {
                    fresh.retain(|&start| tried.insert((std::ptr::from_ref(self), start)));
                    if fresh.is_empty() {
                        return all;
                    }
                    fresh = member.ends(symbols, fresh, tried);
                    all.extend(&fresh);
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn models_accept_their_words() {
        for (model, word, accepted, partial) in [
            ("(title, t*)", "title t t", true, false),
            ("(title, t*)", "t", false, false),
            ("(t*)", "", true, true),
            ("t+", "", false, false),
            ("((a, b)* | c)", "a b a b", true, false),
            ("(a | call:s)*", "call:s a", true, true),
            ("(#PCDATA)", "#PCDATA #PCDATA", true, true),
            ("(a?, b?)", "b a", false, true),
            ("EMPTY", "a", false, true),
            ("ANY", "a", true, true),
        ] {
            let parsed = ContentModel::parse(model).unwrap();
            assert_eq!(
                parsed.accepts(&word.split_whitespace().collect::<Vec<_>>()),
                accepted,
                "{model} on {word}"
            );
            assert_eq!(parsed.allows_omissions(), partial, "{model}");
        }
    }

    #[test]
    fn repetitions_nest_to_the_limit_and_match_in_linear_time() {
        let nested = |depth| ContentModel::parse(&format!("{}a{}", "(".repeat(depth), ")*".repeat(depth)));
        let model = nested(64).unwrap();
        assert_eq!([["a", "a"], ["a", "b"]].map(|word| model.accepts(&word)), [true, false]);
        assert!(nested(65).unwrap_err().message().contains("more than 64 deep"));
        assert!(ContentModel::parse("(a | (a+, b))*").unwrap().accepts(&vec!["a"; 30_000]));
    }

    #[test]
    fn a_bad_model_is_refused_with_the_place() {
        for (model, place) in [("(a, b | c)", "| c)"), ("(a", "its end"), ("", "its end"), ("(1)", "1)")] {
            assert!(ContentModel::parse(model).unwrap_err().message().contains(place), "{model}");
        }
    }
}
