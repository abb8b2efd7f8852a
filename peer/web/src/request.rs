//! From a call's address and parameters to a request.

use axml_formats::Format;
use axml_xdm::{Item, Map, Result, Sequence, quoted};
use url::{Url, form_urlencoded};

use crate::failure;

/// Parameters that steer the request, and are not sent.
const OPTIONS: [&str; 5] = ["axml:method", "axml:body", "axml:content-type", "axml:secret", "axml:format"];
const MAX_URL: usize = 32 << 10;

/// One request. Two that are equal have one answer within a query.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Request {
    pub(crate) url: Url,
    /// The content type and the body of a POST.
    pub(crate) post: Option<(String, String)>,
    pub(crate) secret: Option<String>,
    /// A media type that overrides the reply's own.
    pub(crate) format: Option<&'static str>,
    /// The reply goes into a document, so every format is read as a tree.
    pub(crate) tree: bool,
}

impl Request {
    /// Each item of a parameter is one field, and fields are sorted by name.
    pub fn new(address: &str, params: &Map, tree: bool) -> Result<Self> {
        // The text is left out of the message, since it may hold a password.
        let mut url =
            Url::parse(address).map_err(|error| failure(format!("the address is not a URL: {error}")))?;
        url.set_fragment(None);
        let option = |name| -> Result<Option<String>> {
            let value = params.get_str(name).map(Sequence::atomize_optional).transpose()?;
            Ok(value.flatten().map(|value| value.to_string()))
        };
        let fields = fields(params)?;
        let is_post = match option("axml:method")?.map(|method| method.to_ascii_uppercase()).as_deref() {
            None | Some("GET") => false,
            Some("POST") => true,
            Some(other) => return Err(failure(format!("axml:method is GET or POST, not {}", quoted(other)))),
        };
        let post = match (is_post, params.get_str("axml:body")) {
            (false, Some(_)) => return Err(failure("axml:body needs the axml:method POST")),
            (false, None) => None,
            (true, Some(value)) => Some(body(value)?),
            (true, None) => Some(("application/x-www-form-urlencoded", fields.clone())),
        };
        if !fields.is_empty() && (!is_post || params.get_str("axml:body").is_some()) {
            let written = url.query().filter(|query| !query.is_empty());
            url.set_query(Some(&written.map_or(fields.clone(), |query| format!("{query}&{fields}"))));
        }
        if url.as_str().len() > MAX_URL {
            return Err(failure(format!("the address is longer than {MAX_URL} bytes")));
        }
        let content_type = option("axml:content-type")?;
        Ok(Self {
            url,
            post: post.map(|(usual, body)| (content_type.unwrap_or_else(|| usual.into()), body)),
            secret: option("axml:secret")?,
            format: option("axml:format")?.as_deref().map(media_type).transpose()?,
            tree,
        })
    }

    /// Whether sending it may change something.
    pub fn has_effects(&self) -> bool {
        self.post.is_some()
    }
}

fn media_type(format: &str) -> Result<&'static str> {
    match format {
        "text" => Ok("text/plain"),
        other => other
            .parse()
            .map(Format::media_type)
            .map_err(|cause| failure(format!("axml:format: {cause}, or text"))),
    }
}

fn fields(params: &Map) -> Result<String> {
    let mut named: Vec<_> = params.iter().map(|(name, value)| (name.to_str(), value)).collect();
    named.sort_by(|(a, _), (b, _)| a.cmp(b));
    let mut form = form_urlencoded::Serializer::new(String::new());
    for (name, value) in named.into_iter().filter(|(name, _)| !OPTIONS.contains(&name.as_str())) {
        if name.starts_with("axml:") {
            let hint = format!("the options are {}", OPTIONS.join(", "));
            return Err(failure(format!("there is no option {name}")).with_hint(hint));
        }
        value.atomize_with(|atom| {
            form.append_pair(&name, &atom.to_str());
            Ok(())
        })?;
    }
    Ok(form.finish())
}

/// The usual content type of a value, and its text.
fn body(value: &Sequence) -> Result<(&'static str, String)> {
    let item =
        value.single().ok_or_else(|| failure(format!("axml:body is one item, not {}", value.describe())))?;
    let media_type = match item {
        Item::Node(node) if matches!(node.kind(), axml_tree::Kind::Element | axml_tree::Kind::Document) => {
            "application/xml"
        }
        Item::Map(_) | Item::Array(_) => "application/json",
        _ => return Ok(("text/plain; charset=utf-8", item.string_value()?.into())),
    };
    Ok((media_type, axml_functions::output::value_text(item)?.to_string()))
}
