//! Patterns of digits, such as `#,##0`.

use axml_xdm::{Error, Result, lexical};

/// How to write a run of digits.
#[derive(Clone, Debug)]
pub(super) struct Digits {
    /// The zero of the script.
    pub zero: char,
    /// Shorter numbers are padded with zeros to this length.
    pub least: usize,
    /// The number of digit signs, mandatory or not.
    pub signs: usize,
    /// Each separator after the number of digits to its right, in increasing order.
    separators: Vec<(usize, char)>,
    /// Whether the first separator repeats at its interval without end.
    regular: bool,
}

impl Digits {
    /// At least so many digits, with no separators.
    pub(super) fn plain(zero: char, least: usize) -> Self {
        Self { zero, least, signs: least, separators: Vec::new(), regular: false }
    }

    /// Reads a pattern from its units outwards. Only [`Self::repeating`] extends its separators.
    pub(super) fn parse(
        outwards: impl Iterator<Item = char>,
        optional: char,
        separator: Option<char>,
    ) -> Result<Self> {
        let invalid = |message| Err(Error::new("FODF1310", message));
        let mut digits = Self::plain('0', 0);
        for c in outwards {
            let zero = lexical::digit_value(c).and_then(|value| char::from_u32(u32::from(c) - value));
            if c == optional {
                digits.signs += 1;
            } else if let Some(zero) = zero.filter(|_| Some(c) != separator) {
                if digits.least < digits.signs {
                    return invalid("optional digits must lie outside the mandatory ones");
                } else if digits.least > 0 && zero != digits.zero {
                    return invalid("the digits are of different scripts");
                }
                (digits.zero, digits.least, digits.signs) = (zero, digits.least + 1, digits.signs + 1);
            } else if c.is_alphanumeric() && Some(c) != separator {
                return invalid("a letter cannot separate digits");
            } else if digits.separators.last().map_or(0, |(position, _)| *position) == digits.signs {
                return invalid("a grouping separator must stand between digits");
            } else {
                digits.separators.push((digits.signs, c));
            }
        }
        Ok(digits)
    }

    /// The pattern of a format token, if the token has a digit.
    pub(super) fn of_token(outwards: impl Iterator<Item = char> + Clone) -> Result<Option<Self>> {
        if !outwards.clone().any(|c| lexical::digit_value(c).is_some()) {
            return Ok(None);
        }
        let digits = Self::parse(outwards, '#', None)?;
        match digits.separators.last() {
            Some((position, _)) if *position == digits.signs => {
                Err(Error::new("FODF1310", "a grouping separator must stand between digits"))
            }
            _ => Ok(Some(digits)),
        }
    }

    /// Extends the separators to numbers of any length, if they are alike and evenly spaced.
    pub(super) fn repeating(mut self) -> Self {
        self.regular = self.separators.first().is_some_and(|&(interval, first)| {
            (1..).zip(&self.separators).all(|(nth, &separator)| separator == (nth * interval, first))
                && self.signs <= (self.separators.len() + 1) * interval
        });
        self
    }

    pub(super) fn separator_at(&self, position: usize) -> Option<char> {
        let &(interval, first) = self.separators.first()?;
        if self.regular {
            return (position > 0 && position.is_multiple_of(interval)).then_some(first);
        }
        let found = self.separators.binary_search_by_key(&position, |(position, _)| *position);
        found.ok().map(|index| self.separators[index].1)
    }

    fn push_digit(&self, digit: u8, out: &mut String) {
        out.extend(char::from_u32(u32::from(self.zero) + u32::from(digit - b'0')));
    }

    /// Writes the ASCII digits of a whole number.
    pub(super) fn write(&self, digits: &[u8], out: &mut String) {
        let len = digits.len().max(self.least);
        for position in (0..len).rev() {
            self.push_digit(digits.len().checked_sub(position + 1).map_or(b'0', |index| digits[index]), out);
            if let Some(separator) = self.separator_at(position) {
                out.push(separator);
            }
        }
    }

    pub(super) fn write_number(&self, number: u64, out: &mut String) {
        self.write(itoa::Buffer::new().format(number).as_bytes(), out);
    }

    /// Writes the ASCII digits after a decimal point, without the zeros at their end that may go.
    pub(super) fn write_fraction(&self, digits: &[u8], out: &mut String) {
        let significant = digits.iter().rposition(|&digit| digit != b'0').map_or(0, |last| last + 1);
        for position in 0..significant.max(self.least) {
            out.extend(self.separator_at(position));
            self.push_digit(digits.get(position).copied().unwrap_or(b'0'), out);
        }
    }
}
