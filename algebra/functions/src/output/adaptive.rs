//! The adaptive output method, which writes any item much as a query would spell it.

use std::fmt::Write;

use axml_tree::{Kind, Node};
use axml_xdm::{Atomic, AtomicType, Item, Result, Sequence, ns, recurse};

use super::markup::Markup;
use super::{Method, Parameters, serialize};

pub(super) fn write(item: &Item, parameters: &Parameters, out: &mut String) -> Result<()> {
    super::room::check(out.len())?;
    match item {
        Item::Atomic(value) => atomic(value, parameters, out),
        Item::Node(item) => node(item, parameters, out)?,
        Item::Map(map) => {
            out.push_str("map{");
            for (index, (key, value)) in map.iter().enumerate() {
                out.extend((index > 0).then_some(','));
                atomic(key, parameters, out);
                out.push(':');
                sequence(value, parameters, out)?;
            }
            out.push('}');
        }
        Item::Array(array) => {
            out.push('[');
            for (index, member) in array.iter().enumerate() {
                out.extend((index > 0).then_some(','));
                sequence(member, parameters, out)?;
            }
            out.push(']');
        }
        Item::Function(function) => {
            let known =
                [(ns::FN, "fn"), (ns::MATH, "math"), (ns::MAP, "map"), (ns::ARRAY, "array"), (ns::XS, "xs")];
            let name = function.name().map(|name| match known.iter().find(|(uri, _)| *uri == name.uri()) {
                Some((_, prefix)) => format!("{prefix}:{}", name.local()),
                None => name.eqname(),
            });
            let _ = write!(out, "{}#{}", name.as_deref().unwrap_or("(anonymous-function)"), function.arity());
        }
    }
    Ok(())
}

fn sequence(items: &Sequence, parameters: &Parameters, out: &mut String) -> Result<()> {
    out.extend((items.len() != 1).then_some('('));
    for (index, item) in items.iter().enumerate() {
        out.extend((index > 0).then_some(','));
        recurse(|| write(&item, parameters, out))?;
    }
    out.extend((items.len() != 1).then_some(')'));
    Ok(())
}

pub(super) fn node(node: &Node, parameters: &Parameters, out: &mut String) -> Result<()> {
    let Node { doc, id } = node;
    let name = match (doc.kind(*id), doc.name(*id)) {
        (Kind::Attribute, Some(name)) => name.to_string(),
        (Kind::Namespace, Some(name)) if !name.local().is_empty() => format!("xmlns:{}", name.local()),
        (Kind::Namespace, _) => "xmlns".into(),
        _ => return serialize::node(node, Method::Xml, parameters, out),
    };
    out.push_str(&name);
    Markup::new(out, Method::Xml, parameters).attribute_value(&doc.string_value(*id), false);
    Ok(())
}

fn atomic(value: &Atomic, parameters: &Parameters, out: &mut String) {
    if let Some(text) = value.as_str() {
        out.push('"');
        parameters.expand(text, out, |text, out| out.push_str(&text.replace('"', "\"\"")));
        return out.push('"');
    }
    let _ = match value {
        Atomic::Boolean(value) => write!(out, "{value}()"),
        Atomic::QName(name) => out.write_str(&name.eqname()),
        Atomic::Double(value) if value.is_finite() => {
            let text = format!("{value:e}");
            out.write_str(&if text.contains('.') { text } else { text.replace('e', ".0e") })
        }
        Atomic::Integer(_) | Atomic::OtherInteger(..) | Atomic::Decimal(_) | Atomic::Double(_) => {
            write!(out, "{value}")
        }
        Atomic::Duration(..) => write!(out, "{}(\"{value}\")", AtomicType::Duration),
        _ => write!(out, "{}(\"{value}\")", value.kind()),
    };
}
