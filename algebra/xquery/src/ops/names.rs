//! The names that constructors and `rename` compute.

use std::borrow::Cow;
use std::sync::Arc;

use axml_tree::{Kind, Name};
use axml_xdm::{Atomic, Error, Result, StaticContext, Str, lexical, ns, quoted};

use crate::runtime::{BoxOp, Cx};

pub enum NodeName {
    Fixed(Name),
    Computed(BoxOp, Arc<StaticContext>),
}

impl NodeName {
    /// The name for an element or an attribute.
    #[inline]
    pub fn get(&self, cx: &Cx, kind: Kind) -> Result<Cow<'_, Name>> {
        match self {
            Self::Fixed(name) if name.uri().is_empty() && name.local() != "xmlns" => Ok(Cow::Borrowed(name)),
            Self::Fixed(name)
                if !name.uri().starts_with("http://www.w3.org/") && !name.lexical().starts_with("xml") =>
            {
                Ok(Cow::Borrowed(name))
            }
            Self::Fixed(name) => allowed(name.clone(), kind).map(Cow::Owned),
            Self::Computed(op, statics) => from_value(op.atom(cx)?, kind, statics).map(Cow::Owned),
        }
    }
}

pub fn from_value(value: Option<Atomic>, kind: Kind, statics: &StaticContext) -> Result<Name> {
    let text = match value {
        Some(Atomic::QName(name)) => return allowed(name, kind),
        other => text_of(other, "a name")?,
    };
    let (text, invalid) =
        (lexical::trim(&text), |why: &str| Error::new("XQDY0074", format!("{} {why}", quoted(&text))));
    let expanded = text.strip_prefix("Q{").and_then(|rest| rest.split_once('}'));
    if let Some((uri, local)) =
        expanded.filter(|(uri, local)| !uri.contains('{') && lexical::is_ncname(local))
    {
        return allowed(Name::new("", &lexical::collapse(uri), local), kind);
    }
    let (prefix, local) = lexical::split_qname(text).ok_or_else(|| invalid("is not a valid name"))?;
    let uri = match prefix {
        "" if kind != Kind::Element => "",
        _ => statics.namespace(prefix).ok_or_else(|| invalid("has a prefix that is not declared"))?,
    };
    allowed(Name::new(prefix, uri, local), kind)
}

/// The text of a string or an untyped value.
pub fn text_of(value: Option<Atomic>, what: &str) -> Result<Str> {
    match value {
        Some(Atomic::String(text) | Atomic::Untyped(text) | Atomic::OtherString(_, text)) => Ok(text),
        other => Err(Error::new(
            "XPTY0004",
            format!("{} cannot be {what}", axml_xdm::Sequence::from(other).describe()),
        )),
    }
}

fn allowed(name: Name, kind: Kind) -> Result<Name> {
    let is_attribute = kind == Kind::Attribute;
    let lacks_prefix = is_attribute && name.uri() == ns::XML && name.prefix().is_empty();
    let name = if lacks_prefix { Name::new("xml", ns::XML, name.local()) } else { name };
    let is_reserved = name.prefix() == "xmlns"
        || name.uri() == ns::XMLNS
        || (name.prefix() == "xml") != (name.uri() == ns::XML)
        || is_attribute && name.is("", "xmlns");
    if is_reserved {
        return Err(Error::new(
            if is_attribute { "XQDY0044" } else { "XQDY0096" },
            format!("the name {name} is reserved"),
        ));
    }
    Ok(name)
}

/// The target of a processing instruction.
pub fn pi_target(value: Option<Atomic>) -> Result<Str> {
    let text = text_of(value, "the target of a processing instruction")?;
    match lexical::trim(&text) {
        target if !lexical::is_ncname(target) => {
            Err(Error::new("XQDY0041", format!("{} is not a valid target", quoted(target))))
        }
        target if target.eq_ignore_ascii_case("xml") => {
            Err(Error::new("XQDY0064", format!("the target {target} is reserved")))
        }
        target => Ok(target.into()),
    }
}
