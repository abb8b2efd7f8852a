//! The first part of a prolog: namespaces, defaults and decimal formats.

use std::sync::Arc;

use axml_tree::Name;
use axml_xdm::{DecimalFormat, Result, Str, lexical, uri};
use foldhash::HashSet;

use super::Parser;
use super::names::NO_NAMESPACE;
use crate::Settings;

/// What the declarations so far have set.
#[derive(Default)]
pub(super) struct Setters {
    seen: Vec<&'static str>,
    decimal_formats: HashSet<Option<Name>>,
    collation: Option<(Str, usize)>,
    no_preserve: bool,
    no_inherit: bool,
    preserve_types: bool,
}

/// Each setting that may be declared once, with the error for a second time.
const ONCE: [(&str, &str); 10] = [
    ("boundary-space", "XQST0068"),
    ("base-uri", "XQST0032"),
    ("construction", "XQST0067"),
    ("ordering", "XQST0065"),
    ("copy-namespaces", "XQST0055"),
    ("revalidation", "XUST0003"),
    ("default collation", "XQST0038"),
    ("default order", "XQST0069"),
    ("default element", "XQST0066"),
    ("default function", "XQST0066"),
];

impl Parser<'_> {
    /// Reads one declaration, if one of this part comes next.
    pub(super) fn setter(&mut self, setters: &mut Setters) -> Result<bool> {
        let start = self.pos;
        if !self.at_words(&["declare"]) {
            return Ok(false);
        }
        if self.eat_words(&["declare", "namespace"]) {
            let prefix = self.ncname()?;
            self.expect("=")?;
            let uri = self.uri_literal()?;
            self.declare_prefix(prefix, uri, start);
        } else if self.eat_words(&["declare", "default", "decimal-format"]) {
            self.decimal_format(false, setters, start)?;
        } else if self.eat_words(&["declare", "decimal-format"]) {
            self.decimal_format(true, setters, start)?;
        } else {
            let words =
                |setting: &'static str| ["declare"].into_iter().chain(setting.split(' ')).collect::<Vec<_>>();
            let Some((setting, code)) = ONCE.into_iter().find(|(setting, _)| self.eat_words(&words(setting)))
            else {
                return Ok(false);
            };
            if setters.seen.contains(&setting) {
                self.fault(code, format!("`{setting}` is declared twice"), start);
            } else {
                setters.seen.push(setting);
            }
            self.setting(setting, setters)?;
        }
        Ok(true)
    }

    fn setting(&mut self, setting: &str, setters: &mut Setters) -> Result<()> {
        let start = self.pos;
        match setting {
            "boundary-space" => self.defaults.preserve_space = self.either("preserve", "strip")?,
            "construction" => setters.preserve_types = self.either("preserve", "strip")?,
            "ordering" => _ = self.either("ordered", "unordered")?,
            "default collation" => setters.collation = Some((self.uri_literal()?, start)),
            "base-uri" => {
                let written = self.uri_literal()?;
                let resolved = self.statics.base_uri.as_ref().and_then(|base| uri::resolve(base, &written));
                self.statics.base_uri = Some(resolved.map_or(written, Str::from));
            }
            "copy-namespaces" => {
                setters.no_preserve = !self.either("preserve", "no-preserve")?;
                self.expect(",")?;
                setters.no_inherit = !self.either("inherit", "no-inherit")?;
            }
            "revalidation" => {
                if !self.eat_word("skip") {
                    self.either("strict", "lax")?;
                    self.fault("XUST0026", "only `revalidation skip` is supported", start);
                }
            }
            "default order" => {
                self.expect_word("empty")?;
                self.defaults.empty_greatest = self.either("greatest", "least")?;
            }
            _ => {
                self.expect_word("namespace")?;
                let uri = self.uri_literal()?;
                self.check_binding("", &uri, start);
                match setting {
                    "default element" => self.statics.default_element_namespace = uri,
                    _ => self.defaults.function_namespace = uri,
                }
            }
        }
        Ok(())
    }

    /// Ends this part of the prolog. The collation comes last, as it depends on the base URI.
    pub(super) fn settle(&mut self, setters: Setters) -> Arc<Settings> {
        let collation =
            setters.collation.and_then(|(uri, start)| self.known_collation(&uri, "XQST0038", start));
        self.statics.default_collation = collation.map(|(_, collation)| collation).unwrap_or_default();
        Arc::new(Settings {
            statics: Arc::new(self.statics.clone()),
            preserve_namespaces: !setters.no_preserve,
            inherit_namespaces: !setters.no_inherit,
            preserve_types: setters.preserve_types,
        })
    }

    fn decimal_format(&mut self, named: bool, setters: &mut Setters, start: usize) -> Result<()> {
        let name = named.then(|| self.name(NO_NAMESPACE)).transpose()?;
        if !setters.decimal_formats.insert(name.clone()) {
            self.fault("XQST0111", "this decimal format is declared twice", start);
        }
        let mut format = DecimalFormat::default();
        let mut seen = Vec::new();
        while !self.at(";") {
            let (start, property) = (self.pos, self.word());
            let slot = symbols(&mut format).into_iter().find(|(known, _)| *known == property);
            if slot.is_none() && !matches!(property, "infinity" | "NaN") {
                return Err(self.expected("a property of decimal formats, or `;`"));
            }
            self.advance(property.len());
            self.expect("=")?;
            let value = self.string()?;
            if seen.contains(&property) {
                self.fault("XQST0114", format!("`{property}` is given twice"), start);
            } else {
                seen.push(property);
            }
            match (slot, value.parse::<char>()) {
                (None, _) if property == "NaN" => format.nan = value,
                (None, _) => format.infinity = value,
                (Some((_, slot)), Ok(c))
                    if property != "zero-digit" || lexical::digit_value(c) == Some(0) =>
                {
                    *slot = c
                }
                _ => self.fault("XQST0097", format!("{value:?} cannot be the `{property}`"), start),
            }
        }
        let zero = format.zero_digit;
        let pictured = symbols(&mut format).into_iter().filter(|(property, _)| *property != "minus-sign");
        let mut signs: Vec<char> =
            pictured.map(|(_, sign)| *sign).chain((zero..=char::MAX).skip(1).take(9)).collect();
        signs.sort_unstable();
        if let Some(pair) = signs.windows(2).find(|pair| pair[0] == pair[1]) {
            self.fault("XQST0098", format!("`{}` has two meanings in this decimal format", pair[0]), start);
        }
        self.statics.decimal_formats.push((name, format));
        Ok(())
    }
}

/// The properties that are single characters.
pub(crate) fn symbols(format: &mut DecimalFormat) -> [(&'static str, &mut char); 9] {
    [
        ("decimal-separator", &mut format.decimal_separator),
        ("grouping-separator", &mut format.grouping_separator),
        ("exponent-separator", &mut format.exponent_separator),
        ("minus-sign", &mut format.minus_sign),
        ("percent", &mut format.percent),
        ("per-mille", &mut format.per_mille),
        ("zero-digit", &mut format.zero_digit),
        ("digit", &mut format.digit),
        ("pattern-separator", &mut format.pattern_separator),
    ]
}
