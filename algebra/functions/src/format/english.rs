//! Numbers, months and days in English, the one language that is supported.

pub(super) const MONTHS: [&str; 12] = [
    "January",
    "February",
    "March",
    "April",
    "May",
    "June",
    "July",
    "August",
    "September",
    "October",
    "November",
    "December",
];

pub(super) const DAYS: [&str; 7] =
    ["Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday"];

const UNITS: [&str; 20] = [
    "Zero",
    "One",
    "Two",
    "Three",
    "Four",
    "Five",
    "Six",
    "Seven",
    "Eight",
    "Nine",
    "Ten",
    "Eleven",
    "Twelve",
    "Thirteen",
    "Fourteen",
    "Fifteen",
    "Sixteen",
    "Seventeen",
    "Eighteen",
    "Nineteen",
];

const TENS: [&str; 8] = ["Twenty", "Thirty", "Forty", "Fifty", "Sixty", "Seventy", "Eighty", "Ninety"];

const POWERS: [(u32, &str); 7] = [
    (18, " Quintillion"),
    (15, " Quadrillion"),
    (12, " Trillion"),
    (9, " Billion"),
    (6, " Million"),
    (3, " Thousand"),
    (2, " Hundred"),
];

/// The endings of cardinals that do not simply take `th`.
const IRREGULAR: [(&str, &str); 8] = [
    ("One", "First"),
    ("Two", "Second"),
    ("Three", "Third"),
    ("Five", "Fifth"),
    ("Eight", "Eighth"),
    ("Nine", "Ninth"),
    ("Twelve", "Twelfth"),
    ("y", "ieth"),
];

/// The letter case of words and names.
#[derive(Clone, Copy, Debug)]
pub(super) enum Case {
    Lower,
    Upper,
    Title,
}

impl Case {
    /// Changes text that is in title case.
    pub(super) fn apply(self, text: &mut str) {
        match self {
            Case::Lower => text.make_ascii_lowercase(),
            Case::Upper => text.make_ascii_uppercase(),
            Case::Title => {}
        }
    }
}

/// Writes a number as words in title case.
pub(super) fn write_words(number: u64, ordinal: bool, out: &mut String) {
    if let Some((power, name)) = POWERS.into_iter().find(|(power, _)| number >= 10_u64.pow(*power)) {
        write_words(number / 10_u64.pow(power), false, out);
        out.push_str(name);
        let rest = number % 10_u64.pow(power);
        if rest > 0 {
            out.push_str(if rest < 100 { " and " } else { " " });
            write_words(rest, false, out);
        }
    } else if number < 20 {
        out.push_str(UNITS[number as usize]);
    } else {
        out.push_str(TENS[number as usize / 10 - 2]);
        if !number.is_multiple_of(10) {
            out.extend(["-", UNITS[number as usize % 10]]);
        }
    }
    if ordinal {
        let (old, new) = IRREGULAR.into_iter().find(|(old, _)| out.ends_with(old)).unwrap_or(("", "th"));
        out.replace_range(out.len() - old.len().., new);
    }
}

/// What follows the digits of an ordinal.
pub(super) fn ordinal_suffix(digits: &[u8]) -> &'static str {
    match digits {
        [.., b'1', _] => "th",
        [.., b'1'] => "st",
        [.., b'2'] => "nd",
        [.., b'3'] => "rd",
        _ => "th",
    }
}
