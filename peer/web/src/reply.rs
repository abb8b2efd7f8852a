//! From the bytes of a reply to a value.

use axml_formats::{Encoding, Format, Options, ReadError};
use axml_xdm::{Error, Result, Sequence, lexical};
use bytes::Bytes;

use crate::{Request, failure, make_inert};

/// A successful reply, unpacked.
#[derive(Clone, Default)]
pub struct Reply {
    pub body: Bytes,
    pub content_type: String,
    pub charset: Option<String>,
    /// Where it came from, after redirects.
    pub url: String,
    /// The request headers that ask whether it has changed.
    pub conditions: Vec<(&'static str, String)>,
    pub no_store: bool,
}

fn unreadable(error: ReadError) -> Error {
    failure(format!("the reply cannot be read: {error}"))
}

impl Reply {
    /// Whether a text stands in any part that a value or an error may show.
    pub fn repeats(&self, text: &str) -> bool {
        [&self.url, &self.content_type].into_iter().chain(&self.charset).any(|part| part.contains(text))
            || String::from_utf8_lossy(&self.body).contains(text)
    }

    pub fn value(&self, request: &Request) -> Result<Sequence> {
        let encoding = self.charset.as_ref().map(|label| {
            Encoding::for_label(label.as_bytes())
                .ok_or_else(|| failure(format!("the charset {label:?} is unknown")))
        });
        let options = Options {
            base_uri: Some(self.url.clone()),
            encoding: encoding.transpose()?,
            ..Options::default()
        };
        let text = || axml_formats::read_text(&self.body[..], &options).map_err(unreadable);
        match (Format::of_media_type(request.format.unwrap_or(&self.content_type)), request.tree) {
            (Some(Format::Xml | Format::Json), _) if self.body.is_empty() => Ok(Sequence::empty()),
            (Some(Format::Json), false) => axml_functions::parse_json(&text()?)
                .map_err(|error| failure(format!("the reply cannot be read: {}", error.message()))),
            (Some(format), tree)
                if tree || request.format.is_some() || matches!(format, Format::Xml | Format::Html) =>
            {
                let document = axml_formats::read(&self.body[..], format, &options).map_err(unreadable)?;
                Ok(make_inert(&document)?.into_root().into())
            }
            _ => match text()? {
                text if text.chars().all(lexical::is_char) => Ok(text.as_str().into()),
                _ => Err(failure(format!("the reply, of type {:?}, is not text", self.content_type))),
            },
        }
    }
}
