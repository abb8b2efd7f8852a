//! The markers `[Z]` and `[z]`.

use axml_xdm::Result;

use super::digits::Digits;

/// How to write a timezone.
pub(super) struct Zone {
    hours: Digits,
    separator: Option<char>,
    /// Whether minutes are shown even when they are zero.
    minutes: bool,
    /// Whether UTC is `Z`.
    traditional: bool,
    /// Whether whole hours are letters.
    military: bool,
}

impl Zone {
    pub(super) fn parse(token: &str, traditional: bool) -> Result<Self> {
        let (zero, hours, separator, minutes) = match Digits::of_token(token.chars().rev())? {
            None => ('0', 2, Some(':'), true),
            Some(digits) => match (1..digits.signs).find_map(|at| Some((at, digits.separator_at(at)?))) {
                Some((at, separator)) => (digits.zero, digits.signs - at, Some(separator), true),
                None if digits.signs <= 2 => (digits.zero, digits.least, Some(':'), false),
                None => (digits.zero, digits.signs - 2, None, true),
            },
        };
        Ok(Self {
            hours: Digits::plain(zero, hours),
            separator,
            minutes,
            traditional,
            military: token == "Z",
        })
    }

    /// Writes an offset in minutes. One in digits comes after `prefix`.
    pub(super) fn write(&self, offset: Option<i16>, prefix: &str, out: &mut String) {
        let Some(offset) = offset else { return out.extend(self.military.then_some('J')) };
        if self.military && offset % 60 == 0 && offset.abs() <= 12 * 60 {
            return out.extend("YXWVUTSRQPONZABCDEFGHIKLM".chars().nth((offset / 60 + 12) as usize));
        }
        if self.traditional && offset == 0 {
            return out.push('Z');
        }
        let magnitude = u64::from(offset.unsigned_abs());
        out.extend([prefix, if offset < 0 { "-" } else { "+" }]);
        self.hours.write_number(magnitude / 60, out);
        if self.minutes || magnitude % 60 != 0 {
            out.extend(self.separator);
            Digits::plain(self.hours.zero, 2).write_number(magnitude % 60, out);
        }
    }
}
