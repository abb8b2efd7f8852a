//! Finds the end of what starts with `<!` or `<?`, by quick-xml.

use quick_xml::errors::{Error, SyntaxError};
use quick_xml::events::Event;

use super::cursor::{Fault, Result};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Markup {
    CData,
    Comment,
    Pi,
    Declaration,
    Doctype,
}

/// The markup at `at` and its end. `None` if the text is not `complete`, and more of it is needed.
pub(super) fn cut(text: &str, at: usize, complete: bool) -> Result<Option<(Markup, usize)>> {
    const UNKNOWN: &str = "'<!' starts no comment, CDATA section or DOCTYPE here";
    let mut reader = quick_xml::Reader::from_str(&text[at..]);
    let markup = match reader.read_event() {
        Ok(Event::CData(_)) => Markup::CData,
        Ok(Event::Comment(_)) => Markup::Comment,
        Ok(Event::PI(_)) => Markup::Pi,
        Ok(Event::Decl(_)) => Markup::Declaration,
        Ok(Event::DocType(_)) => Markup::Doctype,
        Ok(_) | Err(Error::Syntax(SyntaxError::InvalidBangMarkup)) if complete || text.len() > at + 2 => {
            return Err(Fault::new(at, UNKNOWN));
        }
        Err(Error::IllFormed(error)) => return Err(Fault::new(at, error.to_string())),
        Err(Error::Syntax(error)) if complete => return Err(Fault::new(at, error.to_string())),
        Err(error) if complete => return Err(Fault::new(at, error.to_string())),
        _ => return Ok(None),
    };
    Ok(Some((markup, at + reader.buffer_position() as usize)))
}
