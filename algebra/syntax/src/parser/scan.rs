//! Tokens. Each method that takes one also skips the white space and comments after it, except
//! those named `raw`, which serve the places where white space counts.

use axml_xdm::{Error, Result, lexical};

use super::Parser;

pub(super) fn is_space(byte: u8) -> bool {
    lexical::is_space(byte.into())
}

/// The `NCName` that `text` starts with, which may be empty.
pub(super) fn leading_name(text: &str) -> &str {
    if !text.starts_with(lexical::is_name_start) {
        return "";
    }
    let plain = text.bytes().take_while(u8::is_ascii_lowercase).count();
    &text[..text[plain..].find(|c| !lexical::is_name_char(c)).map_or(text.len(), |rest| plain + rest)]
}

impl<'a> Parser<'a> {
    pub(super) fn rest(&self) -> &'a str {
        &self.text[self.pos..]
    }

    /// The byte at `pos`, or zero at the end of the text, which has none of its own.
    pub(super) fn byte(&self, pos: usize) -> u8 {
        self.text.as_bytes().get(pos).copied().unwrap_or(0)
    }

    pub(super) fn peek(&self) -> u8 {
        self.byte(self.pos)
    }

    /// Where the first token at or after `pos` starts. An unclosed comment counts as a token.
    pub(super) fn token_after(&self, mut pos: usize) -> usize {
        loop {
            match self.byte(pos) {
                byte if is_space(byte) => pos += 1,
                b'(' if self.byte(pos + 1) == b':' => match self.comment_end(pos) {
                    Some(end) => pos = end,
                    None => return pos,
                },
                _ => return pos,
            }
        }
    }

    fn comment_end(&self, mut pos: usize) -> Option<usize> {
        let mut open = 0;
        loop {
            match self.text.as_bytes().get(pos..pos + 2)? {
                b"(:" => open += 1,
                b":)" if open == 1 => return Some(pos + 2),
                b":)" => open -= 1,
                _ => pos -= 1,
            }
            pos += 2;
        }
    }

    pub(super) fn advance(&mut self, len: usize) {
        self.end = self.pos + len;
        self.pos = self.token_after(self.end);
    }

    pub(super) fn advance_raw(&mut self, len: usize) {
        self.pos += len;
        self.end = self.pos;
    }

    /// Skips white space but not comments, and says whether there was any.
    pub(super) fn space_raw(&mut self) -> bool {
        let len = self.rest().bytes().take_while(|&byte| is_space(byte)).count();
        self.pos += len;
        len > 0
    }

    /// Whether the text at `pos` starts so. Most tries fail at the first byte.
    #[inline]
    fn has_at(&self, pos: usize, start: &str) -> bool {
        start.bytes().zip(pos..).all(|(byte, pos)| self.byte(pos) == byte)
    }

    #[inline]
    pub(super) fn at(&self, symbol: &str) -> bool {
        self.has_at(self.pos, symbol) && !self.has_at(self.pos, "(:")
    }

    #[inline]
    pub(super) fn eat(&mut self, symbol: &str) -> bool {
        self.at(symbol).then(|| self.advance(symbol.len())).is_some()
    }

    pub(super) fn eat_raw(&mut self, symbol: &str) -> bool {
        self.at(symbol).then(|| self.advance_raw(symbol.len())).is_some()
    }

    pub(super) fn expect(&mut self, symbol: &str) -> Result<()> {
        if self.eat(symbol) { Ok(()) } else { Err(self.expected(&format!("`{symbol}`"))) }
    }

    pub(super) fn expect_raw(&mut self, symbol: &str) -> Result<()> {
        if self.eat_raw(symbol) { Ok(()) } else { Err(self.expected(&format!("`{symbol}`"))) }
    }

    /// The name at `pos` if it could be a keyword, having no prefix; otherwise `""`.
    pub(super) fn word_at(&self, pos: usize) -> &'a str {
        let (word, after) = self.text[pos..].split_at(leading_name(&self.text[pos..]).len());
        let prefixed = after.strip_prefix(':').is_some_and(|local| local.starts_with(lexical::is_name_start));
        if prefixed { "" } else { word }
    }

    pub(super) fn word(&self) -> &'a str {
        self.word_at(self.pos)
    }

    /// Where the token after these keywords starts, if they come next.
    #[inline]
    pub(super) fn after_words(&self, words: &[&str]) -> Option<usize> {
        words.iter().try_fold(self.pos, |pos, word| {
            let found = self.has_at(pos, word) && self.word_at(pos) == *word;
            found.then(|| self.token_after(pos + word.len()))
        })
    }

    pub(super) fn at_words(&self, words: &[&str]) -> bool {
        self.after_words(words).is_some()
    }

    /// Whether the keyword comes next, and then a token that starts with `next`.
    pub(super) fn at_word_before(&self, word: &str, next: u8) -> bool {
        self.after_words(&[word]).is_some_and(|pos| self.byte(pos) == next)
    }

    /// Takes all of the keywords, or none.
    pub(super) fn eat_words(&mut self, words: &[&str]) -> bool {
        self.at_words(words).then(|| words.iter().for_each(|word| self.advance(word.len()))).is_some()
    }

    pub(super) fn eat_word(&mut self, word: &str) -> bool {
        self.eat_words(&[word])
    }

    pub(super) fn expect_word(&mut self, word: &str) -> Result<()> {
        if self.eat_word(word) { Ok(()) } else { Err(self.expected(&format!("`{word}`"))) }
    }

    /// Takes one of two keywords, and says whether it was the first.
    pub(super) fn either(&mut self, yes: &str, no: &str) -> Result<bool> {
        let first = self.eat_word(yes);
        if first || self.eat_word(no) { Ok(first) } else { Err(self.expected(&format!("`{yes}` or `{no}`"))) }
    }

    /// Reads one or more things with commas between.
    pub(super) fn commas<T>(&mut self, mut read: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        let mut all = vec![read(self)?];
        while self.eat(",") {
            all.push(read(self)?);
        }
        Ok(all)
    }

    /// Reads any number of things with commas between, inside brackets.
    pub(super) fn list<T>(
        &mut self,
        [open, close]: [&str; 2],
        read: impl FnMut(&mut Self) -> Result<T>,
    ) -> Result<Vec<T>> {
        self.expect(open)?;
        let all = if self.at(close) { Vec::new() } else { self.commas(read)? };
        if self.eat(close) { Ok(all) } else { Err(self.expected(&format!("`,` or `{close}`"))) }
    }

    /// Takes the text up to a delimiter, and the delimiter. The construct began at `start`.
    pub(super) fn until_raw(&mut self, delimiter: &str, start: usize) -> Result<&'a str> {
        let (text, _) = self.rest().split_once(delimiter).ok_or_else(|| self.unclosed(delimiter, start))?;
        self.advance_raw(text.len() + delimiter.len());
        Ok(text)
    }

    fn next_token(&self) -> &'a str {
        let rest = self.rest();
        let len = rest.find(|c| !lexical::is_name_char(c)).unwrap_or(rest.len());
        &rest[..len.max(rest.chars().next().map_or(0, char::len_utf8))]
    }

    /// A syntax error at the next token.
    pub(super) fn syntax_error(&self, message: impl Into<String>) -> Error {
        Error::new("XPST0003", message).at(self.pos..self.pos + self.next_token().len())
    }

    /// A syntax error in what was read from `start` on.
    pub(super) fn syntax_error_from(&self, start: usize, message: impl Into<String>) -> Error {
        Error::new("XPST0003", message).at(start..self.end.max(start))
    }

    pub(super) fn unclosed(&self, closer: &str, start: usize) -> Error {
        Error::new("XPST0003", format!("this is never closed by `{closer}`")).at(start..start + 1)
    }

    pub(super) fn expected(&self, wanted: &str) -> Error {
        if self.rest().starts_with("(:") && self.comment_end(self.pos).is_none() {
            return self.unclosed(":)", self.pos);
        }
        let token = self.next_token();
        if token.is_empty() {
            let message = format!("expected {wanted}, found the end of the query");
            return Error::new("XPST0003", message).at(self.end..self.end);
        }
        let shown: String = token.chars().take(40).collect();
        let error = self.syntax_error(format!("expected {wanted}, found `{}`", shown.replace('\n', "\\n")));
        match self.habit() {
            Some(hint) => error.with_hint(hint),
            None => error,
        }
    }

    /// What to write in place of a token that other languages have.
    fn habit(&self) -> Option<&'static str> {
        let before = self.text[..self.pos].trim_end();
        Some(match self.next_token() {
            "=" if before.ends_with('=') => "equality is written `=` or `eq`",
            "&" if self.at("&&") => "write `and`",
            "%" => "the remainder is written `mod`",
            "AND" | "OR" | "FOR" | "LET" | "WHERE" | "RETURN" | "ORDER" | "IN" => {
                "keywords are in lower case"
            }
            "“" | "”" | "‘" | "’" => "write strings between straight quotes",
            _ => return None,
        })
    }
}
