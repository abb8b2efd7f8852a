//! The XML declaration.

use super::cursor::{Cursor, Fault, Result};

/// What `<?xml ...?>` says.
#[derive(Default)]
pub(super) struct Declaration<'a> {
    pub encoding: Option<&'a str>,
    pub standalone: bool,
}

impl<'a> Declaration<'a> {
    /// Reads the declaration that starts `text`. A fragment has a text declaration, in which
    /// the encoding is required and the version is not.
    pub fn parse(text: &'a str, fragment: bool) -> Result<Self> {
        let mut cursor = Cursor { text, at: 0 };
        cursor.expect("<?xml")?;
        let version = field(&mut cursor, "version", |value| {
            value
                .strip_prefix("1.")
                .is_some_and(|minor| !minor.is_empty() && minor.bytes().all(|b| b.is_ascii_digit()))
        })?;
        if version.is_none() && !fragment {
            return Err(Fault::new(cursor.at, "the XML declaration must start with version=\"1.0\""));
        }
        let encoding = field(&mut cursor, "encoding", |value| {
            value.starts_with(|c: char| c.is_ascii_alphabetic())
                && value.bytes().all(|b| b.is_ascii_alphanumeric() || b"._-".contains(&b))
        })?;
        if encoding.is_none() && fragment {
            return Err(Fault::new(cursor.at, "the declaration of a fragment must name an encoding"));
        }
        let standalone = !fragment
            && field(&mut cursor, "standalone", |value| matches!(value, "yes" | "no"))? == Some("yes");
        cursor.skip_space();
        cursor.expect("?>")?;
        Ok(Declaration { encoding, standalone })
    }
}

fn field<'a>(cursor: &mut Cursor<'a>, name: &str, valid: fn(&str) -> bool) -> Result<Option<&'a str>> {
    let start = cursor.at;
    if !(cursor.skip_space() && cursor.eat(name)) {
        cursor.at = start;
        return Ok(None);
    }
    let value = cursor.assigned()?;
    match value.rest() {
        text if valid(text) => Ok(Some(text)),
        text => Err(Fault::new(value.at, format!("'{text}' is not a valid value for {name}"))),
    }
}
