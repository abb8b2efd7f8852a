//! The input formats, and the names that they go by.

use std::fmt;
use std::str::FromStr;

/// What an input is written in.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Format {
    #[default]
    Xml,
    Json,
    /// One JSON value a line.
    JsonLines,
    /// Cells separated by commas, semicolons, tabs or bars.
    Csv,
    Html,
}

/// Each format's names, which are also its extensions, and its media types. The usual ones come first.
const FORMATS: [(Format, &[&str], &[&str]); 5] = [
    (Format::Xml, &["xml", "xhtml"], &["application/xml", "text/xml"]),
    (Format::Json, &["json", "geojson", "jsonld"], &["application/json", "text/json"]),
    (Format::JsonLines, &["jsonl", "ndjson"], &["application/x-ndjson", "application/jsonl"]),
    (Format::Csv, &["csv", "tsv"], &["text/csv", "text/tab-separated-values"]),
    (Format::Html, &["html", "htm"], &["text/html"]),
];

impl Format {
    /// The format that a file's extension tells, looking past `.gz`. XML has too many extensions
    /// to list, so callers take it as the default.
    pub fn of_name(name: &str) -> Option<Format> {
        let name = name.to_ascii_lowercase();
        name.strip_suffix(".gz").unwrap_or(&name).rsplit_once('.')?.1.parse().ok()
    }

    /// The format that a `Content-Type` tells.
    pub fn of_media_type(content_type: &str) -> Option<Format> {
        let essence = content_type.split(';').next()?.trim().to_ascii_lowercase();
        match essence.rsplit_once('+') {
            Some((_, suffix)) => suffix.parse().ok(),
            None => FORMATS.iter().find(|(_, _, types)| types.contains(&&*essence)).map(|row| row.0),
        }
    }

    /// The usual `Content-Type`.
    pub fn media_type(self) -> &'static str {
        FORMATS[self as usize].2[0]
    }
}

impl fmt::Display for Format {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(FORMATS[*self as usize].1[0])
    }
}

impl FromStr for Format {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        let known = FORMATS.iter().find(|(_, names, _)| names.iter().any(|n| n.eq_ignore_ascii_case(name)));
        known.map(|row| row.0).ok_or_else(|| format!("{name:?} is not one of xml, json, jsonl, csv and html"))
    }
}
