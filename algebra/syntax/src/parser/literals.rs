//! Numbers, strings and the references inside them.

use axml_xdm::{Atomic, Decimal, Error, MAX_DIGITS, Result, Str, lexical};

use super::Parser;
use super::scan::leading_name;
use crate::{Expr, ExprKind};

/// Appends query text with its line ends normalised.
pub(super) fn push_lines(out: &mut String, text: &str) {
    match text.contains('\r') {
        true => out.push_str(&text.replace("\r\n", "\n").replace('\r', "\n")),
        false => out.push_str(text),
    }
}

impl<'a> Parser<'a> {
    fn digits_end(&self, from: usize) -> usize {
        from + self.text[from..].bytes().take_while(u8::is_ascii_digit).count()
    }

    pub(super) fn number(&mut self) -> Result<Atomic> {
        let start = self.pos;
        let whole = self.digits_end(start);
        let mantissa = if self.byte(whole) == b'.' { self.digits_end(whole + 1) } else { whole };
        let exponent = mantissa + 1 + usize::from(matches!(self.byte(mantissa + 1), b'+' | b'-'));
        let scaled = matches!(self.byte(mantissa), b'e' | b'E') && self.byte(exponent).is_ascii_digit();
        let end = if scaled { self.digits_end(exponent) } else { mantissa };
        let text = &self.text[start..end];
        if !leading_name(&self.text[end..]).is_empty() {
            self.advance_raw(text.len());
            return Err(self.syntax_error("a number cannot run into a name"));
        }
        self.advance(text.len());
        if scaled {
            return Ok(Atomic::Double(text.parse().expect("the digits were checked")));
        }
        if let Ok(small) = text.parse() {
            return Ok(Atomic::Integer(small));
        }
        let value = Decimal::parse(text).ok_or_else(|| {
            Error::new("FOAR0002", format!("a number has at most {MAX_DIGITS} digits")).at(start..end)
        })?;
        Ok(if whole == end { Atomic::integer(value) } else { Atomic::Decimal(value) })
    }

    pub(super) fn integer(&mut self) -> Result<Atomic> {
        let start = self.pos;
        if !self.peek().is_ascii_digit() {
            return Err(self.expected("an integer"));
        }
        let value = self.number()?;
        if value.is_integer() { Ok(value) } else { Err(self.syntax_error_from(start, "expected an integer")) }
    }

    pub(super) fn at_literal(&self) -> bool {
        self.at_string() || self.byte(self.pos + usize::from(self.peek() == b'.')).is_ascii_digit()
    }

    pub(super) fn literal(&mut self) -> Result<Atomic> {
        match self.at_literal() {
            true if self.at_string() => self.string().map(Atomic::String),
            true => self.number(),
            false => Err(self.expected("a string or a number")),
        }
    }

    pub(super) fn at_string(&self) -> bool {
        matches!(self.peek(), b'"' | b'\'')
    }

    /// Takes the text up to the first byte that `stop` accepts, which must be ASCII.
    pub(super) fn run_raw(&mut self, stop: impl Fn(u8) -> bool) -> &'a str {
        let rest = self.rest();
        let run = &rest[..rest.bytes().position(stop).unwrap_or(rest.len())];
        self.advance_raw(run.len());
        run
    }

    pub(super) fn string(&mut self) -> Result<Str> {
        if !self.at_string() {
            return Err(self.expected("a string"));
        }
        let (start, quote) = (self.pos, self.peek());
        let mut value = String::new();
        self.advance_raw(1);
        loop {
            push_lines(&mut value, self.run_raw(|byte| byte == quote || byte == b'&'));
            match self.peek() {
                0 => return Err(self.unclosed(&self.text[start..=start], start)),
                b'&' => value.push(self.reference()?),
                _ if self.byte(self.pos + 1) == quote => {
                    value.push(quote.into());
                    self.advance_raw(2);
                }
                _ => break,
            }
        }
        self.advance(1);
        Ok(value.into())
    }

    pub(super) fn uri_literal(&mut self) -> Result<Str> {
        Ok(Str::from(&*lexical::collapse(&self.string()?)))
    }

    /// An entity or character reference.
    pub(super) fn reference(&mut self) -> Result<char> {
        let start = self.pos;
        let malformed = |parser: &Self| {
            let error = parser.syntax_error("`&` must begin a character reference or a predefined entity");
            error.with_hint("write `&amp;` for an ampersand, and `&#160;` rather than `&nbsp;`")
        };
        let (body, _) = self.rest()[1..].split_once(';').ok_or_else(|| malformed(self))?;
        let numeric =
            body.strip_prefix("#x").map(|hex| (hex, 16)).or(body.strip_prefix('#').map(|n| (n, 10)));
        let value = match (body, numeric) {
            ("lt", _) => Some('<'),
            ("gt", _) => Some('>'),
            ("amp", _) => Some('&'),
            ("quot", _) => Some('"'),
            ("apos", _) => Some('\''),
            (_, Some((digits, radix))) if !digits.is_empty() && digits.chars().all(|c| c.is_digit(radix)) => {
                u32::from_str_radix(digits, radix)
                    .ok()
                    .and_then(char::from_u32)
                    .filter(|&c| lexical::is_char(c))
            }
            _ => return Err(malformed(self)),
        };
        self.advance_raw(body.len() + 2);
        Ok(value.unwrap_or_else(|| {
            self.fault("XQST0090", "this does not refer to a character that XML allows", start);
            char::REPLACEMENT_CHARACTER
        }))
    }

    /// Moves any gathered text into `parts` as a literal.
    pub(super) fn flush_text(&self, text: &mut String, parts: &mut Vec<Expr>, start: usize) {
        if !text.is_empty() {
            parts.push(Expr::string(text.as_str(), self.span(start)));
            text.clear();
        }
    }

    /// ``` ``[text `{value}` text]`` ```
    pub(super) fn string_constructor(&mut self) -> Result<ExprKind> {
        let start = self.pos;
        let (mut parts, mut text) = (Vec::new(), String::new());
        self.advance_raw(3);
        while !self.eat("]``") {
            if self.eat("`{") {
                self.flush_text(&mut text, &mut parts, start);
                let from = self.pos;
                if !self.at("}`") {
                    let args = vec![self.expr()?, Expr::string(" ", self.span(from))];
                    parts.push(Expr::call("string-join", args, self.span(from)));
                }
                self.expect_raw("}`")?;
            } else if matches!(self.peek(), b']' | b'`') {
                text.push(self.peek().into());
                self.advance_raw(1);
            } else if self.peek() == 0 {
                return Err(self.unclosed("]``", start));
            } else {
                push_lines(&mut text, self.run_raw(|byte| byte == b']' || byte == b'`'));
            }
        }
        self.flush_text(&mut text, &mut parts, start);
        Ok(Expr::call("string-join", vec![self.sequence(parts, start)], self.span(start)).kind)
    }
}
