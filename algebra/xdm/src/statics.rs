//! The parts of a query's static context that are still needed when it runs.

use axml_tree::Name;

use crate::{Collation, Str, ns};

/// What functions and casts read from the prolog.
#[derive(Clone, Debug, Default)]
pub struct StaticContext {
    /// The static base URI.
    pub base_uri: Option<Str>,
    /// The collation used where none is named.
    pub default_collation: Collation,
    /// Prefixes and their URIs. A later pair hides an earlier one, and an empty URI unbinds.
    pub namespaces: Vec<(Str, Str)>,
    /// The namespace of unprefixed element and type names; empty for none.
    pub default_element_namespace: Str,
    /// The declared decimal formats; the default one has no name.
    pub decimal_formats: Vec<(Option<Name>, DecimalFormat)>,
}

impl StaticContext {
    /// The URI bound to a prefix. The empty prefix gives the default element namespace.
    pub fn namespace(&self, prefix: &str) -> Option<&str> {
        match prefix {
            "" => Some(&self.default_element_namespace),
            "xml" => Some(ns::XML),
            _ => {
                let (_, uri) = self.namespaces.iter().rfind(|(bound, _)| bound == prefix)?;
                Some(uri.as_str()).filter(|uri| !uri.is_empty())
            }
        }
    }

    /// The decimal format with this name, or the default one.
    pub fn decimal_format(&self, name: Option<&Name>) -> Option<DecimalFormat> {
        let declared = self.decimal_formats.iter().find(|(declared, _)| declared.as_ref() == name);
        declared.map(|(_, format)| format.clone()).or_else(|| name.is_none().then(DecimalFormat::default))
    }
}

/// The properties of `declare decimal-format`, under their names there.
#[derive(Clone, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub struct DecimalFormat {
    pub decimal_separator: char,
    pub grouping_separator: char,
    pub exponent_separator: char,
    pub minus_sign: char,
    pub percent: char,
    pub per_mille: char,
    pub zero_digit: char,
    pub digit: char,
    pub pattern_separator: char,
    pub infinity: Str,
    pub nan: Str,
}

impl Default for DecimalFormat {
    fn default() -> Self {
        Self {
            decimal_separator: '.',
            grouping_separator: ',',
            exponent_separator: 'e',
            minus_sign: '-',
            percent: '%',
            per_mille: '\u{2030}',
            zero_digit: '0',
            digit: '#',
            pattern_separator: ';',
            infinity: "Infinity".into(),
            nan: "NaN".into(),
        }
    }
}
