//! `insert`, `delete`, `replace` and `rename`: their checks, and the edits that they stand for.

use std::sync::Arc;

use axml_syntax::{InsertAt, Span};
use axml_tree::{ANY, Builder, Edit, Kind, Name, Node, Position, Sink};
use axml_xdm::{Error, Item, Result, Sequence, StaticContext, lexical, ns};

use super::Primitive;
use crate::ops::content::{Content, Copying, build};
use crate::ops::{At, leaf, names};
use crate::runtime::{BoxOp, Cx, Flow, Lent, Op, nodes_only};

pub enum Action {
    Delete,
    Insert(InsertAt, BoxOp),
    Replace(BoxOp),
    ReplaceValue(BoxOp),
    Rename(BoxOp),
}

pub struct Change {
    pub target: BoxOp,
    pub action: Action,
    pub statics: Arc<StaticContext>,
    pub copying: Copying,
    pub span: Span,
}

const CHILDREN: [Kind; 4] = [Kind::Element, Kind::Text, Kind::Comment, Kind::Pi];
const REPLACEABLE: [Kind; 5] = [Kind::Element, Kind::Attribute, Kind::Text, Kind::Comment, Kind::Pi];

fn defer(cx: &Cx, node: &Node, edit: Edit) -> Result<()> {
    cx.run.defer(Primitive { doc: node.doc.clone(), edit })
}

impl Change {
    /// The target, which must be one node of one of these kinds.
    fn target(&self, cx: &Cx, kinds: &[Kind], code: &str) -> Result<Node> {
        let target = self.target.eval(cx)?;
        match target.single() {
            Some(Item::Node(node)) if kinds.contains(&node.kind()) => Ok(node.clone()),
            None if target.is_empty() => {
                Err(Error::new("XUDY0027", "the target of the update matches nothing"))
            }
            None => {
                Err(Error::new(code, format!("the target must be one node, and is {}", target.describe()))
                    .with_hint("to change each of them, write `for $node in ... return` before the update"))
            }
            Some(_) => {
                Err(Error::new(code, format!("{} cannot be the target of this update", target.describe())))
            }
        }
    }

    /// Copies of the new attributes and of the new children.
    fn content(&self, cx: &Cx, source: &BoxOp, misplaced: &str) -> Result<(Vec<Node>, Vec<Node>)> {
        let items = source.eval(cx)?;
        let is_attribute = |item: &Item| item.as_node().is_some_and(|node| node.kind() == Kind::Attribute);
        let attributes: Vec<_> =
            items.iter().map_while(|item| item.as_node().filter(|_| is_attribute(&item)).cloned()).collect();
        let holder = build(Builder::new(), |sink| {
            sink.start_element(&Name::local_only("new"));
            let mut content = Content::of_node(sink, self.copying, true);
            for item in items.iter().skip(attributes.len()) {
                if is_attribute(&item) {
                    return Err(Error::new(misplaced, "an attribute comes after other new content"));
                }
                content.item((&*item).into())?;
            }
            drop(content);
            sink.end_element();
            Ok(())
        })?;
        let children = holder
            .as_node()
            .into_iter()
            .flat_map(|root| root.doc.children(root.id, &ANY).map(|id| root.at(id)));
        Ok((attributes, children.collect()))
    }

    fn insert(&self, cx: &Cx, at: InsertAt, source: &BoxOp) -> Result<()> {
        let (attributes, nodes) = self.content(cx, source, "XUTY0004")?;
        let position = match at {
            InsertAt::First => Position::First,
            InsertAt::Into | InsertAt::Last => Position::Last,
            InsertAt::Before => Position::Before,
            InsertAt::After => Position::After,
        };
        let (target, parent, no_attributes) = if matches!(position, Position::First | Position::Last) {
            let target = self.target(cx, &[Kind::Element, Kind::Document], "XUTY0005")?;
            (target.clone(), target, "XUTY0022")
        } else {
            let target = self.target(cx, &CHILDREN, "XUTY0006")?;
            let parent = target
                .parent()
                .ok_or_else(|| Error::new("XUDY0029", "the target has no parent, so no siblings"))?;
            (target, parent, "XUDY0030")
        };
        if !attributes.is_empty() {
            if parent.kind() != Kind::Element {
                return Err(Error::new(no_attributes, "a document node cannot hold attributes"));
            }
            defer(cx, &parent, Edit::InsertAttributes { target: parent.id, nodes: attributes })?;
        }
        if !nodes.is_empty() {
            defer(cx, &target, Edit::Insert { target: target.id, position, nodes })?;
        }
        Ok(())
    }

    fn replace(&self, cx: &Cx, source: &BoxOp) -> Result<()> {
        let target = self.target(cx, &REPLACEABLE, "XUTY0008")?;
        target.parent().ok_or_else(|| Error::new("XUDY0009", "a node with no parent cannot be replaced"))?;
        let is_attribute = target.kind() == Kind::Attribute;
        let code = if is_attribute { "XUTY0011" } else { "XUTY0010" };
        let (attributes, children) = self.content(cx, source, code)?;
        let (nodes, strays) = if is_attribute { (attributes, children) } else { (children, attributes) };
        if !strays.is_empty() {
            return Err(Error::new(code, "attributes, and only attributes, can replace an attribute"));
        }
        defer(cx, &target, Edit::Replace { target: target.id, nodes })
    }

    fn replace_value(&self, cx: &Cx, source: &BoxOp) -> Result<()> {
        let (target, mut value) = (self.target(cx, &REPLACEABLE, "XUTY0008")?, String::new());
        leaf::join(&**source, cx, &mut value)?;
        match target.kind() {
            Kind::Comment => leaf::check_comment(&value)?,
            Kind::Pi => value = leaf::pi_content(&value)?.into(),
            Kind::Attribute if target.name().is_some_and(|name| name.is(ns::XML, "id")) => {
                value = lexical::collapse(&value).into()
            }
            _ => {}
        }
        defer(cx, &target, Edit::SetValue { target: target.id, value })
    }

    fn rename(&self, cx: &Cx, name: &BoxOp) -> Result<()> {
        let target = self.target(cx, &[Kind::Element, Kind::Attribute, Kind::Pi], "XUTY0012")?;
        let name = match target.kind() {
            Kind::Pi => Name::local_only(&names::pi_target(name.atom(cx)?.map(|name| name.to_str().into()))?),
            kind => names::from_value(name.atom(cx)?, kind, &self.statics)?,
        };
        defer(cx, &target, Edit::Rename { target: target.id, name })
    }

    fn delete(&self, cx: &Cx) -> Result<()> {
        let mut delete = |item: Lent| match item {
            Lent::Node(doc, id) => {
                cx.run.defer(Primitive { doc: doc.clone(), edit: Edit::Delete(id) }).map(|()| Flow::More)
            }
            Lent::Other(item) => Err(nodes_only("XUTY0007", "what is deleted", item)),
        };
        self.target.each(cx, &mut delete).map(drop)
    }
}

impl Op for Change {
    fn eval(&self, cx: &Cx) -> Result<Sequence> {
        match &self.action {
            Action::Delete => self.delete(cx),
            Action::Insert(at, source) => self.insert(cx, *at, source),
            Action::Replace(source) => self.replace(cx, source),
            Action::ReplaceValue(source) => self.replace_value(cx, source),
            Action::Rename(name) => self.rename(cx, name),
        }
        .map(|()| Sequence::empty())
        .at(&self.span)
    }
}
