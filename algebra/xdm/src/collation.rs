//! Collations: by code point, ASCII without case, and the Unicode Collation Algorithm.

use std::borrow::Cow;
use std::cmp::Ordering;
use std::ops::Range;
use std::sync::{Arc, Mutex, PoisonError};

use icu_collator::options::{AlternateHandling, CaseLevel, CollatorOptions, MaxVariable, Strength};
use icu_collator::preferences::{CollationCaseFirst, CollationNumericOrdering};
use icu_collator::{CollatorBorrowed, CollatorPreferences};
use icu_locale_core::Locale;
use icu_normalizer::DecomposingNormalizerBorrowed;
use memchr::memmem;

use crate::error::quoted;
use crate::{Error, Result, Str};

const CODEPOINT: &str = "http://www.w3.org/2005/xpath-functions/collation/codepoint";
const ASCII_CASELESS: &str = "http://www.w3.org/2005/xpath-functions/collation/html-ascii-case-insensitive";
const UCA: &str = "http://www.w3.org/2013/collation/UCA";

/// A way to compare strings.
#[derive(Clone, Debug, Default)]
pub enum Collation {
    /// By Unicode code point.
    #[default]
    Codepoint,
    /// By code point, with ASCII letters in one case.
    AsciiCaseless,
    /// By the Unicode Collation Algorithm.
    Uca(Arc<Uca>),
}

/// A tailoring of the Unicode Collation Algorithm.
#[derive(Debug)]
pub struct Uca {
    uri: Str,
    numeric: bool,
    collator: CollatorBorrowed<'static>,
}

impl PartialEq for Collation {
    fn eq(&self, other: &Self) -> bool {
        self.uri() == other.uri()
    }
}

impl Collation {
    /// The collation with this URI, which may be relative to a base; or `FOCH0002`.
    pub fn resolve(uri: &str, base: Option<&str>) -> Result<Self> {
        let relative = || Self::absolute(&crate::uri::resolve(base?, uri)?);
        Self::absolute(uri).or_else(relative).ok_or_else(|| {
            Error::new("FOCH0002", format!("the collation {} is not supported", quoted(uri)))
                .with_hint(format!("to sort by a language's rules, use {UCA}?lang=en"))
        })
    }

    fn absolute(uri: &str) -> Option<Self> {
        match uri {
            CODEPOINT => Some(Self::Codepoint),
            ASCII_CASELESS => Some(Self::AsciiCaseless),
            _ => Uca::shared(uri).map(Self::Uca),
        }
    }

    /// The absolute URI.
    pub fn uri(&self) -> &str {
        match self {
            Self::Codepoint => CODEPOINT,
            Self::AsciiCaseless => ASCII_CASELESS,
            Self::Uca(uca) => &uca.uri,
        }
    }

    /// Whether strings are compared by code point.
    #[inline]
    pub fn is_codepoint(&self) -> bool {
        matches!(self, Self::Codepoint)
    }

    /// Whether [`Self::find`] finds `part`.
    #[inline]
    pub fn contains(&self, text: &str, part: &str) -> Result<bool> {
        match self {
            // The standard search needs no preparation, which is most of the work on a short text.
            Self::Codepoint if text.len() < 1024 && part.len() <= 32 => Ok(text.contains(part)),
            _ => Ok(self.find(text, part)?.is_some()),
        }
    }

    /// The order of two strings.
    #[inline]
    pub fn compare(&self, a: &str, b: &str) -> Ordering {
        match self {
            Self::Codepoint => a.cmp(b),
            Self::AsciiCaseless => self.key(a).cmp(&self.key(b)),
            Self::Uca(uca) => uca.collator.compare(a, b),
        }
    }

    /// Whether two strings are equal.
    #[inline]
    pub fn equal(&self, a: &str, b: &str) -> bool {
        if self.is_codepoint() { a == b } else { self.compare(a, b).is_eq() }
    }

    /// Bytes that compare as the string does.
    pub fn key<'a>(&self, text: &'a str) -> Cow<'a, [u8]> {
        match self {
            Self::Codepoint => text.as_bytes().into(),
            Self::AsciiCaseless => text.as_bytes().to_ascii_lowercase().into(),
            Self::Uca(uca) => uca.key(text).into(),
        }
    }

    /// The bytes of the first, shortest match of `part` in `text`.
    #[inline]
    pub fn find(&self, text: &str, part: &str) -> Result<Option<Range<usize>>> {
        let Self::Uca(uca) = self else {
            return Ok(find_bytes(&self.key(text), &self.key(part)).map(|start| start..start + part.len()));
        };
        let ((keys, places), (wanted, _)) = (uca.units(text)?, uca.units(part)?);
        if wanted.is_empty() {
            return Ok(Some(0..0));
        }
        let start = keys.windows(wanted.len()).position(|window| window == wanted);
        Ok(start.map(|start| places[start].start..places[start + wanted.len() - 1].end))
    }

    /// Whether `text` starts with `part`.
    #[inline]
    pub fn starts_with(&self, text: &str, part: &str) -> Result<bool> {
        Ok(match self {
            Self::Codepoint => text.starts_with(part),
            Self::Uca(uca) => uca.units(text)?.0.starts_with(&uca.units(part)?.0),
            _ => self.key(text).starts_with(&self.key(part)),
        })
    }

    /// Whether `text` ends with `part`.
    #[inline]
    pub fn ends_with(&self, text: &str, part: &str) -> Result<bool> {
        Ok(match self {
            Self::Uca(uca) => uca.units(text)?.0.ends_with(&uca.units(part)?.0),
            _ => self.key(text).ends_with(&self.key(part)),
        })
    }
}

#[inline]
fn find_bytes(text: &[u8], part: &[u8]) -> Option<usize> {
    match part {
        // Preparing a search takes longer than trying each place in a short text.
        [first, ..] if text.len() < 128 => {
            memchr::memchr_iter(*first, text).find(|&at| text[at..].starts_with(part))
        }
        _ => memmem::find(text, part),
    }
}

/// The keys of the characters that a collation does not ignore, and where each came from.
type Units = (Vec<Vec<u8>>, Vec<Range<usize>>);

impl Uca {
    /// Functions name their collation at every call, so the last few are kept.
    fn shared(uri: &str) -> Option<Arc<Self>> {
        static RECENT: Mutex<Vec<Arc<Uca>>> = Mutex::new(Vec::new());
        let mut recent = RECENT.lock().unwrap_or_else(PoisonError::into_inner);
        recent.iter().find(|uca| uca.uri == uri).cloned().or_else(|| {
            let uca = Arc::new(Self::new(uri)?);
            recent.truncate(7);
            recent.insert(0, uca.clone());
            Some(uca)
        })
    }

    fn new(uri: &str) -> Option<Self> {
        let (UCA, query) = uri.split_once('?').unwrap_or((uri, "")) else { return None };
        let mut options = CollatorOptions::default();
        let mut preferences = CollatorPreferences::default();
        let (mut fallback, mut understood) = (true, true);
        for parameter in query.split(';').filter(|parameter| !parameter.is_empty()) {
            match parameter.split_once('=').unwrap_or((parameter, "")) {
                ("fallback", value @ ("yes" | "no")) => fallback = value == "yes",
                ("lang", tag) => match Locale::try_from_str(tag) {
                    Ok(locale) => preferences.extend(CollatorPreferences::from(&locale)),
                    Err(_) => understood = false,
                },
                ("strength", "primary" | "1") => options.strength = Some(Strength::Primary),
                ("strength", "secondary" | "2") => options.strength = Some(Strength::Secondary),
                ("strength", "tertiary" | "3") => options.strength = Some(Strength::Tertiary),
                ("strength", "quaternary" | "4") => options.strength = Some(Strength::Quaternary),
                ("strength", "identical" | "5") => options.strength = Some(Strength::Identical),
                ("maxVariable", "space") => options.max_variable = Some(MaxVariable::Space),
                ("maxVariable", "punct") => options.max_variable = Some(MaxVariable::Punctuation),
                ("maxVariable", "symbol") => options.max_variable = Some(MaxVariable::Symbol),
                ("maxVariable", "currency") => options.max_variable = Some(MaxVariable::Currency),
                ("alternate", "non-ignorable") => {
                    options.alternate_handling = Some(AlternateHandling::NonIgnorable)
                }
                ("alternate", "shifted" | "blanked") => {
                    options.alternate_handling = Some(AlternateHandling::Shifted)
                }
                ("caseLevel", "yes") => options.case_level = Some(CaseLevel::On),
                ("caseLevel", "no") => options.case_level = Some(CaseLevel::Off),
                ("caseFirst", "upper") => preferences.case_first = Some(CollationCaseFirst::Upper),
                ("caseFirst", "lower") => preferences.case_first = Some(CollationCaseFirst::Lower),
                ("numeric", "yes") => preferences.numeric_ordering = Some(CollationNumericOrdering::True),
                ("numeric", "no") => preferences.numeric_ordering = Some(CollationNumericOrdering::False),
                ("normalization", "yes" | "no") | ("backwards", "no") => {}
                _ => understood = false,
            }
        }
        // Blanked characters are shifted ones whose fourth level is never looked at.
        if query.contains("alternate=blanked") && options.strength == Some(Strength::Quaternary) {
            options.strength = Some(Strength::Tertiary);
        }
        let numeric = preferences.numeric_ordering == Some(CollationNumericOrdering::True);
        let collator =
            CollatorBorrowed::try_new(preferences, options).ok().filter(|_| understood || fallback)?;
        Some(Self { uri: uri.into(), numeric, collator })
    }

    fn key(&self, text: &str) -> Vec<u8> {
        let mut key = Vec::with_capacity(text.len() + 8);
        let Ok(()) = self.collator.write_sort_key_to(text, &mut key);
        key
    }

    fn units(&self, text: &str) -> Result<Units> {
        if self.numeric {
            return Err(Error::new("FOCH0004", "a numeric collation cannot match parts of strings"));
        }
        let ignored = self.key("");
        let mut units = Units::default();
        for (start, c) in text.char_indices() {
            for part in DecomposingNormalizerBorrowed::new_nfd().normalize_iter([c].into_iter()) {
                let key = self.key(part.encode_utf8(&mut [0; 4]));
                if key != ignored {
                    units.0.push(key);
                    units.1.push(start..start + c.len_utf8());
                }
            }
        }
        Ok(units)
    }
}
