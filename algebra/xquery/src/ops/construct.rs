//! Element and document constructors. Nested ones write into their parent, or straight to the output.

use axml_syntax::Span;
use axml_tree::{Builder, Fixup, Kind, Sink};
use axml_xdm::{Result, Sequence, Str};

use super::At;
use super::content::{Content, Copying, build};
use super::names::NodeName;
use crate::runtime::{BoxOp, Cx, Op};

pub struct Element {
    pub name: NodeName,
    /// Declared by this tag and by the direct constructors around it, nearest first.
    pub namespaces: Vec<(Str, Str)>,
    pub parts: Vec<BoxOp>,
    pub copying: Copying,
    /// Written as a tag inside another, and so not copied into it.
    pub is_nested_tag: bool,
    pub base_uri: Option<Str>,
    pub span: Span,
}

impl Element {
    fn write(&self, cx: &Cx, sink: &mut Fixup<&mut dyn Sink>) -> Result<()> {
        sink.start_element(&*self.name.get(cx, Kind::Element).at(&self.span)?);
        if !self.namespaces.is_empty() {
            self.namespaces.iter().for_each(|(prefix, uri)| sink.namespace(prefix, uri));
            // The element's own name wins over an enclosing declaration.
            sink.take_conflict();
        }
        let mut content = Content::of_node(sink, self.copying, true);
        for part in &self.parts {
            part.emit(cx, &mut content).at(&self.span)?;
            content.end_part();
        }
        drop(content);
        sink.end_element();
        Ok(())
    }
}

fn based(mut builder: Builder, base_uri: &Option<Str>) -> Builder {
    if let Some(uri) = base_uri {
        builder.meta().base = Some(uri.as_str().into());
    }
    builder
}

impl Op for Element {
    fn eval(&self, cx: &Cx) -> Result<Sequence> {
        build(based(Builder::new(), &self.base_uri), |sink| self.write(cx, sink))
            .map(Sequence::from)
            .at(&self.span)
    }

    fn emit(&self, cx: &Cx, content: &mut Content) -> Result<()> {
        let needs_no_copy = self.is_nested_tag || content.copying() == Copying::DEFAULT;
        if needs_no_copy && content.element(|sink| self.write(cx, sink))? {
            return Ok(());
        }
        self.eval(cx)?.iter().try_for_each(|element| content.item((&*element).into()))
    }
}

pub struct Document {
    pub content: BoxOp,
    pub copying: Copying,
    pub base_uri: Option<Str>,
    pub span: Span,
}

impl Op for Document {
    fn eval(&self, cx: &Cx) -> Result<Sequence> {
        let fill = |sink: &mut Fixup<&mut dyn Sink>| {
            self.content.emit(cx, &mut Content::of_node(sink, self.copying, false))
        };
        build(based(Builder::document(), &self.base_uri), fill).map(Sequence::from).at(&self.span)
    }
}
