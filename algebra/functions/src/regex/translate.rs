//! XPath's regular expressions, checked and rewritten in the syntax of the engines.

use std::fmt::Write;

use axml_xdm::{Error, Result, lexical, quoted};
use regex_syntax::hir::ClassUnicode;

use super::classes;

/// How deeply groups, or subtractions, may nest.
const MAX_NESTING: usize = 50;
/// A count up to this is kept whatever the length of the text.
const SMALL_COUNT: usize = 64;

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct Flags {
    dot_all: bool,
    multi_line: bool,
    ignore_case: bool,
    ignore_space: bool,
    pub literal: bool,
}

impl Flags {
    #[inline]
    pub(super) fn parse(text: &str) -> Result<Self> {
        let mut flags = Self::default();
        for letter in text.bytes() {
            *match letter {
                b's' => &mut flags.dot_all,
                b'm' => &mut flags.multi_line,
                b'i' => &mut flags.ignore_case,
                b'x' => &mut flags.ignore_space,
                b'q' => &mut flags.literal,
                _ => {
                    return Err(Error::new(
                        "FORX0001",
                        format!("the flags are s, m, i, x and q, not {}", quoted(text)),
                    ));
                }
            } = true;
        }
        Ok(flags)
    }

    /// Whether a pattern matches just its own text.
    pub(super) fn take_as_text(self, pattern: &str) -> bool {
        !self.ignore_case && (self.literal || !self.ignore_space && !pattern.contains(is_special))
    }
}

/// Whether a character outside a class does not stand for itself.
pub(super) fn is_special(c: char) -> bool {
    matches!(c, '\\' | '.' | '^' | '$' | '|' | '?' | '*' | '+' | '(' | ')' | '[' | ']' | '{' | '}')
}

/// See the fields of [`Pattern`](super::pattern::Pattern).
pub(super) struct Translation {
    pub linear: Option<String>,
    pub exact: Option<String>,
    pub parents: Vec<usize>,
    pub limit: usize,
}

const LINE_START: &str = "(?m:^)";
const LINE_END: &str = "(?m:$)";

struct Translator<'a> {
    rest: &'a str,
    flags: Flags,
    out: String,
    parents: Vec<usize>,
    /// The groups that are not yet closed, innermost last. One that does not capture is zero.
    open: Vec<usize>,
    back_references: bool,
    /// No text has this many characters, so no count need be greater.
    most: usize,
    clamped: bool,
    ceiling: char,
}

/// Translates a pattern for texts of up to `len` bytes, with no character above `ceiling`.
pub(super) fn translate(pattern: &str, flags: Flags, len: usize, ceiling: char) -> Result<Translation> {
    let stripped = (flags.ignore_space && !flags.literal).then(|| without_space(pattern));
    let mut translator = Translator {
        rest: stripped.as_deref().unwrap_or(pattern),
        flags,
        out: String::with_capacity(64 + pattern.len()),
        parents: Vec::new(),
        open: Vec::new(),
        back_references: false,
        most: (len + 1).next_power_of_two().max(SMALL_COUNT),
        clamped: false,
        ceiling,
    };
    match flags.literal {
        true => pattern.chars().for_each(|c| translator.character(c)),
        false => translator.pattern()?,
    }
    let Translator { out, parents, back_references, most, clamped, .. } = translator;
    let by_lines = out.contains(LINE_START) || out.contains(LINE_END);
    let exact = (back_references || by_lines)
        .then(|| out.replace(LINE_START, r"(?:\A|(?<=\n)(?!\z))").replace(LINE_END, r"(?:(?=\n)|(?<!\n)\z)"));
    Ok(Translation {
        linear: (!back_references).then_some(out),
        exact,
        parents,
        limit: if clamped { most } else { usize::MAX },
    })
}

/// The pattern without the white space that is outside its classes.
fn without_space(pattern: &str) -> String {
    let (mut depth, mut escaped) = (0_usize, false);
    let keep = |&c: &char| {
        if depth == 0 && lexical::is_space(c) {
            return false;
        }
        match c {
            '[' if !escaped => depth += 1,
            ']' if !escaped => depth = depth.saturating_sub(1),
            _ => {}
        }
        escaped = !escaped && c == '\\';
        true
    };
    pattern.chars().filter(keep).collect()
}

fn invalid(message: impl Into<String>) -> Error {
    Error::new("FORX0002", message)
}

fn too_deep() -> Error {
    Error::new("XPDY0130", format!("groups and classes nest at most {MAX_NESTING} deep"))
}

/// What an escape, or a member of a class, stands for.
enum Chars {
    One(char),
    Set(ClassUnicode),
}

impl Translator<'_> {
    fn next(&mut self) -> Option<char> {
        let c = self.rest.chars().next()?;
        self.rest = &self.rest[c.len_utf8()..];
        Some(c)
    }

    fn eat(&mut self, token: &str) -> bool {
        self.rest.strip_prefix(token).map(|rest| self.rest = rest).is_some()
    }

    fn pattern(&mut self) -> Result<()> {
        while let Some(c) = self.next() {
            match c {
                '|' => self.out.push('|'),
                '(' => self.open_group()?,
                _ => self.atom(c).and_then(|()| self.quantifier())?,
            }
        }
        if self.open.is_empty() { Ok(()) } else { Err(invalid("a `(` is never closed")) }
    }

    fn open_group(&mut self) -> Result<()> {
        if self.eat("?:") {
            self.out.push_str("(?:");
            self.open.push(0);
        } else if self.rest.starts_with('?') {
            return Err(invalid(
                "only `(?:` may begin with `(?`: there is no look-around, and flags are an argument",
            ));
        } else {
            self.out.push('(');
            self.parents.push(self.open.iter().copied().max().unwrap_or(0));
            self.open.push(self.parents.len());
        }
        if self.open.len() > MAX_NESTING { Err(too_deep()) } else { Ok(()) }
    }

    /// An atom, or the end of one that is a group.
    fn atom(&mut self, first: char) -> Result<()> {
        match first {
            ')' => {
                self.open.pop().ok_or_else(|| invalid("a `)` closes nothing"))?;
                self.out.push(')');
            }
            '.' => self.out.push_str(if self.flags.dot_all { "(?s:.)" } else { r"[^\n\r]" }),
            '^' => self.out.push_str(if self.flags.multi_line { LINE_START } else { r"(?:\A)" }),
            '$' => self.out.push_str(if self.flags.multi_line { LINE_END } else { r"(?:\z)" }),
            '[' => self.class(0).map(|class| self.set(&class))?,
            '\\' if self.rest.starts_with(|c| matches!(c, '1'..='9')) => self.back_reference()?,
            '\\' => match self.escape()? {
                Chars::One(c) => self.character(c),
                Chars::Set(class) => self.set(&class),
            },
            '?' | '*' | '+' | '{' => return Err(invalid(format!("`{first}` has nothing to repeat"))),
            ']' | '}' => return Err(invalid(format!("`{first}` must be escaped"))),
            c => self.character(c),
        }
        Ok(())
    }

    fn character(&mut self, c: char) {
        if !self.flags.ignore_case || c.is_ascii() && !c.is_ascii_alphabetic() {
            self.code(c);
        } else if c.is_ascii() && self.ceiling.is_ascii() {
            self.out.extend(['[', c.to_ascii_uppercase(), c.to_ascii_lowercase(), ']']);
        } else {
            let mut class = classes::of([(c, c)]);
            class.case_fold_simple();
            self.set(&class);
        }
    }

    fn code(&mut self, c: char) {
        match c.is_ascii_punctuation() {
            true => _ = write!(self.out, r"\x{:x}", u32::from(c)),
            false => self.out.push(c),
        }
    }

    fn set(&mut self, class: &ClassUnicode) {
        let ranges = classes::up_to(class, self.ceiling);
        self.out.push_str(if ranges.is_empty() { r"[^\x00-\x{10ffff}" } else { "[" });
        for range in ranges {
            self.code(range.start());
            if range.start() < range.end() {
                self.out.push('-');
                self.code(range.end());
            }
        }
        self.out.push(']');
    }

    fn number(&mut self) -> Option<u64> {
        let (digits, rest) = self.rest.split_at(self.rest.bytes().take_while(u8::is_ascii_digit).count());
        self.rest = rest;
        (!digits.is_empty()).then(|| digits.parse().unwrap_or(u64::MAX))
    }

    fn quantifier(&mut self) -> Result<()> {
        if let Some(symbol) = ["?", "*", "+"].into_iter().find(|symbol| self.eat(symbol)) {
            self.out.push_str(symbol);
        } else if self.eat("{") {
            let malformed = || invalid("a count is `{n}`, `{n,}` or `{n,m}` with n at most m");
            let least = self.number().ok_or_else(malformed)?;
            let greatest = if self.eat(",") { self.number() } else { Some(least) };
            if !self.eat("}") || greatest.is_some_and(|greatest| greatest < least) {
                return Err(malformed());
            }
            let most = self.most as u64;
            self.clamped |= greatest.unwrap_or(least) > most;
            let greatest = greatest.filter(|&greatest| greatest <= most).map(|greatest| greatest.to_string());
            _ = write!(self.out, "{{{},{}}}", least.min(most), greatest.unwrap_or_default());
        } else {
            return Ok(());
        }
        if self.eat("?") {
            self.out.push('?');
        }
        Ok(())
    }

    /// It takes as many digits as name a group, and matches nothing if the group took no part.
    fn back_reference(&mut self) -> Result<()> {
        let mut group = 0;
        while let Some(digit) = self.rest.chars().next().and_then(|c| c.to_digit(10))
            && (group == 0 || group * 10 + digit as usize <= self.parents.len())
        {
            group = group * 10 + digit as usize;
            self.next();
        }
        if group > self.parents.len() || self.open.contains(&group) {
            return Err(invalid(format!("`\\{group}` refers to no group that ends before it")));
        }
        self.back_references = true;
        let case = if self.flags.ignore_case { "i" } else { "" };
        _ = write!(self.out, r"(?:(?({group})(?{case}:\{group})|))");
        Ok(())
    }

    /// What follows a backslash.
    fn escape(&mut self) -> Result<Chars> {
        Ok(match self.next().ok_or_else(|| invalid("the pattern ends in a backslash"))? {
            'n' => Chars::One('\n'),
            'r' => Chars::One('\r'),
            't' => Chars::One('\t'),
            c if r"\|.?*+(){}-[]^$".contains(c) => Chars::One(c),
            letter @ ('p' | 'P') => {
                let braced = self.rest.strip_prefix('{').and_then(|rest| rest.split_once('}'));
                let (name, rest) = braced.ok_or_else(|| invalid("`\\p` takes a name in braces"))?;
                self.rest = rest;
                let unknown = || invalid(format!("{} is not a Unicode category or block", quoted(name)));
                let mut class = classes::property(name, self.ceiling).ok_or_else(unknown)?;
                if letter == 'P' {
                    class.negate();
                }
                Chars::Set(class)
            }
            c => Chars::Set(
                classes::multi_character(c, self.ceiling)
                    .ok_or_else(|| invalid(format!("there is no escape `\\{c}`")))?,
            ),
        })
    }

    fn member(&mut self) -> Result<Chars> {
        match self.next() {
            None => Err(invalid("a `[` is never closed")),
            Some('\\') => self.escape(),
            Some(c @ ('[' | ']')) => Err(invalid(format!("in a class, `{c}` must be escaped"))),
            Some(c) => Ok(Chars::One(c)),
        }
    }

    /// Whether a hyphen comes next that joins the ends of a range.
    fn at_range(&self) -> bool {
        self.rest.strip_prefix('-').is_some_and(|end| !end.starts_with(['[', ']']) && !end.starts_with("-["))
    }

    /// What follows a `[`. Ignoring case applies to characters and ranges, not to escapes.
    fn class(&mut self, depth: usize) -> Result<ClassUnicode> {
        if depth >= MAX_NESTING {
            return Err(too_deep());
        }
        let negated = self.eat("^");
        let (mut ranges, mut named) = (Vec::new(), None::<ClassUnicode>);
        while !self.rest.starts_with("-[") && !self.rest.starts_with(']') {
            let hyphen = self.rest.starts_with('-');
            match self.member()? {
                Chars::Set(class) => named.get_or_insert_with(ClassUnicode::empty).union(&class),
                Chars::One(first) if self.at_range() => {
                    let hyphen = hyphen || self.rest.starts_with("--");
                    self.next();
                    match self.member()? {
                        Chars::One(last) if first <= last && !hyphen => ranges.push((first, last)),
                        _ => {
                            return Err(invalid(
                                "a range goes from a character to a later one, neither a bare `-`",
                            ));
                        }
                    }
                }
                Chars::One(only) => ranges.push((only, only)),
            }
        }
        if ranges.is_empty() && named.is_none() {
            return Err(invalid("a class is empty"));
        }
        let mut class = classes::of(ranges);
        if self.flags.ignore_case {
            class.case_fold_simple();
        }
        named.iter().for_each(|named| class.union(named));
        if negated {
            class.negate();
        }
        if self.eat("-[") {
            class.difference(&self.class(depth + 1)?);
        }
        if self.eat("]") { Ok(class) } else { Err(invalid("a subtraction must end its class")) }
    }
}
