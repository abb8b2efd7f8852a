//! Constructors of attributes, text, comments, processing instructions and namespaces.

use axml_syntax::Span;
use axml_tree::{Builder, Kind, Name, Sink};
use axml_xdm::{Error, Result, Sequence, lexical, ns, quoted};

use super::At;
use super::content::{Content, tree_error};
use super::names::{NodeName, pi_target, text_of};
use crate::runtime::{BoxOp, Cx, Flow, Lent, Op};

/// Appends the atomized result with spaces between, and tells whether there was any value.
pub fn join(op: &dyn Op, cx: &Cx, text: &mut String) -> Result<bool> {
    let mut any = false;
    let mut separate = |text: &mut String| text.extend(std::mem::replace(&mut any, true).then_some(' '));
    op.each(cx, &mut |item| {
        match item {
            Lent::Node(doc, id) => {
                separate(text);
                text.push_str(&doc.string_value(id));
            }
            Lent::Other(_) => item.atomize(|atom| {
                separate(text);
                atom.push_to(text);
                cx.tick()
            })?,
        }
        Ok(Flow::More)
    })?;
    Ok(any)
}

fn leaf(write: impl FnOnce(&mut Builder)) -> Result<Sequence> {
    let mut builder = Builder::new();
    write(&mut builder);
    Ok(builder.finish().map_err(tree_error)?.into_root().into())
}

pub fn check_comment(text: &str) -> Result<()> {
    if text.contains("--") || text.ends_with('-') {
        return Err(Error::new("XQDY0072", "a comment cannot hold `--`, or end with `-`"));
    }
    Ok(())
}

/// The content of a processing instruction, as it is stored.
pub fn pi_content(text: &str) -> Result<&str> {
    if text.contains("?>") {
        return Err(Error::new("XQDY0026", "a processing instruction cannot hold `?>`"));
    }
    Ok(text.trim_start_matches(lexical::is_space))
}

pub struct Attribute {
    pub name: NodeName,
    pub parts: Vec<BoxOp>,
    pub span: Span,
}

impl Attribute {
    #[inline]
    fn with<T>(&self, cx: &Cx, take: impl FnOnce(&Name, &str) -> Result<T>) -> Result<T> {
        let name = self.name.get(cx, Kind::Attribute)?;
        let mut value = String::with_capacity(64);
        self.parts.iter().try_for_each(|part| join(&**part, cx, &mut value).map(drop))?;
        if name.is(ns::XML, "id") { take(&name, &lexical::collapse(&value)) } else { take(&name, &value) }
    }
}

impl Op for Attribute {
    fn eval(&self, cx: &Cx) -> Result<Sequence> {
        self.with(cx, |name, value| match (name.prefix(), name.uri()) {
            ("", uri) if !uri.is_empty() => {
                leaf(|builder| builder.attribute(&Name::new("ns0", uri, name.local()), value))
            }
            _ => leaf(|builder| builder.attribute(name, value)),
        })
        .at(&self.span)
    }

    fn emit(&self, cx: &Cx, content: &mut Content) -> Result<()> {
        if content.is_result() {
            return self.eval(cx)?.iter().try_for_each(|attribute| content.item((&*attribute).into()));
        }
        self.with(cx, |name, value| content.attribute(name, value)).at(&self.span)
    }
}

pub enum Leaf {
    Text(BoxOp),
    Comment(BoxOp),
    Pi(BoxOp, BoxOp),
    Namespace(BoxOp, BoxOp),
}

impl Leaf {
    fn make(&self, cx: &Cx) -> Result<Sequence> {
        let mut text = String::new();
        match self {
            Self::Text(content) if join(&**content, cx, &mut text)? => leaf(|builder| builder.text(&text)),
            Self::Text(_) => Ok(Sequence::empty()),
            Self::Comment(content) => {
                join(&**content, cx, &mut text)?;
                check_comment(&text)?;
                leaf(|builder| builder.comment(&text))
            }
            Self::Pi(target, content) => {
                let target = pi_target(target.atom(cx)?)?;
                join(&**content, cx, &mut text)?;
                let content = pi_content(&text)?;
                leaf(|builder| builder.pi(&target, content))
            }
            Self::Namespace(prefix, uri) => {
                let prefix = prefix
                    .atom(cx)?
                    .map(|prefix| text_of(Some(prefix), "a prefix"))
                    .transpose()?
                    .unwrap_or_default();
                join(&**uri, cx, &mut text)?;
                let (prefix, uri) = (lexical::trim(&prefix), lexical::collapse(&text));
                if !prefix.is_empty() && !lexical::is_ncname(prefix) {
                    return Err(Error::new("XQDY0074", format!("{} is not a valid prefix", quoted(prefix))));
                }
                if prefix == "xmlns"
                    || uri == ns::XMLNS
                    || uri.is_empty()
                    || (prefix == "xml") != (uri == ns::XML)
                {
                    return Err(Error::new(
                        "XQDY0101",
                        format!("{} cannot be bound to {}", quoted(prefix), quoted(&uri)),
                    ));
                }
                leaf(|builder| builder.namespace(prefix, &uri))
            }
        }
    }
}

/// A [`Leaf`] and where it was written.
pub struct PlacedLeaf(pub Leaf, pub Span);

impl Op for PlacedLeaf {
    fn eval(&self, cx: &Cx) -> Result<Sequence> {
        self.0.make(cx).at(&self.1)
    }

    fn emit(&self, cx: &Cx, content: &mut Content) -> Result<()> {
        match &self.0 {
            Leaf::Text(parts) if !content.is_result() => {
                let mut text = String::new();
                if join(&**parts, cx, &mut text).at(&self.1)? {
                    content.text_node(&text);
                }
                Ok(())
            }
            _ => self.eval(cx)?.iter().try_for_each(|node| content.item((&*node).into())),
        }
    }
}
