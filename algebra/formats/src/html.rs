//! HTML as a browser parses it, by html5ever, with no namespaces so that `//a/@href` works.

use std::borrow::Cow;
use std::cell::{Cell, RefCell};
use std::io::Read;
use std::rc::Rc;

use axml_tree::{Builder, Document, Name, Sink};
use encoding_rs::{Encoding, UTF_8};
use foldhash::HashSet;
use html5ever::interface::{ElementFlags, NodeOrText, QuirksMode, TreeSink};
use html5ever::tendril::StrTendril;
use html5ever::tokenizer::{BufferQueue, Tokenizer};
use html5ever::tree_builder::{TreeBuilder, TreeBuilderOpts};
use html5ever::{Attribute, QualName, TokenizerResult};

use crate::mapping::{characters, comment, xml_name};
use crate::{Cause, Options, ReadError, input};

/// How deep elements may nest. The standard's algorithm costs that much for each tag.
const MAX_DEPTH: usize = 1024;
/// The nodes that repairs may make, beyond one for each byte of input.
const FREE_NODES: usize = 1 << 16;
/// How much is parsed between two looks at the limits.
const CHUNK: usize = 1 << 12;
/// How many bytes are searched for a `<meta>` that names the encoding.
const HEAD: usize = 1 << 14;

pub(crate) fn read(input: &mut dyn Read, options: &Options) -> Result<Document, ReadError> {
    let mut bytes = Vec::new();
    input.read_to_end(&mut bytes)?;
    let encoding = match options.encoding {
        Some(encoding) => encoding,
        None => parse(&String::from_utf8_lossy(&bytes[..bytes.len().min(HEAD)]))?.1.unwrap_or(UTF_8),
    };
    let (dom, _) = parse(&input::decode(&bytes, encoding)?)?;
    let mut builder = crate::builder(options);
    write(&dom.nodes.borrow(), &mut builder);
    Ok(builder.finish()?)
}

/// The tree, and the encoding that it declares.
fn parse(mut text: &str) -> Result<(Dom, Option<&'static Encoding>), Cause> {
    let length = text.len();
    let dom = Dom::default();
    dom.add(Data::Document);
    let settings = TreeBuilderOpts { scripting_enabled: false, ..TreeBuilderOpts::default() };
    let tokenizer = Tokenizer::new(TreeBuilder::new(dom, settings), Default::default());
    let (queue, mut declared) = (BufferQueue::default(), None);
    while !text.is_empty() {
        let chunk;
        (chunk, text) = text.split_at(text.floor_char_boundary(CHUNK));
        queue.push_back(chunk.into());
        loop {
            match tokenizer.feed(&queue) {
                TokenizerResult::Done => break,
                TokenizerResult::Script(_) => {}
                TokenizerResult::EncodingIndicator(label) => {
                    declared =
                        declared.or(Encoding::for_label(label.as_bytes()).map(Encoding::output_encoding));
                }
            }
        }
        let dom = &tokenizer.sink.sink;
        if dom.deepest.get() > MAX_DEPTH {
            return Err(Cause::Limit(format!("the HTML nests deeper than the limit of {MAX_DEPTH}")));
        } else if dom.nodes.borrow().len() > FREE_NODES + length {
            return Err(Cause::Limit("repairing this HTML makes more elements than it has bytes".into()));
        }
        let what = "the attributes that repairing this HTML repeats";
        input::check_expansion(what, dom.attribute_bytes.get() as u64, length as u64)?;
    }
    tokenizer.end();
    Ok((tokenizer.sink.sink, declared))
}

fn write(nodes: &[Node], builder: &mut Builder) {
    let mut open = vec![nodes[0].children.iter()];
    let mut given = HashSet::default();
    while let Some(children) = open.last_mut() {
        let Some(node) = children.next().map(|&index| &nodes[index]) else {
            open.pop();
            if !open.is_empty() {
                builder.end_element();
            }
            continue;
        };
        match &node.data {
            Data::Document => {}
            Data::Text(text) => builder.text(&characters(text)),
            Data::Comment(text) => builder.comment(&comment(text)),
            Data::Element(name, attributes) => {
                builder.start_element(&Name::local_only(&xml_name(&name.local)));
                given.clear();
                for (index, Attribute { name, value }) in attributes.iter().enumerate() {
                    let mut local = match &name.prefix {
                        Some(prefix) if !prefix.is_empty() => xml_name(&format!("{prefix}:{}", name.local)),
                        _ => xml_name(&name.local),
                    };
                    if local == "xmlns" || given.contains(&local) {
                        local.insert(0, '_');
                    }
                    while !given.insert(local.clone()) {
                        local = format!("{local}_{}", index + 1);
                    }
                    builder.attribute(&Name::local_only(&local), &characters(value));
                }
                open.push(node.children.iter());
            }
        }
    }
}

enum Data {
    Document,
    Element(Rc<QualName>, Vec<Attribute>),
    Text(StrTendril),
    Comment(StrTendril),
}

struct Node {
    data: Data,
    parent: Option<usize>,
    children: Vec<usize>,
    /// Its depth when it was last attached.
    depth: usize,
}

#[derive(Clone)]
struct Handle {
    index: usize,
    name: Option<Rc<QualName>>,
    /// Whether it is a MathML `annotation-xml` that holds HTML.
    holds_html: bool,
}

/// The mutable tree that html5ever's repairs need. The document is the first node.
#[derive(Default)]
struct Dom {
    nodes: RefCell<Vec<Node>>,
    deepest: Cell<usize>,
    /// An unclosed `<b>` or `<a>` is made again, with its attributes, in each paragraph after it.
    attribute_bytes: Cell<usize>,
}

impl Dom {
    fn add(&self, data: Data) -> Handle {
        let mut nodes = self.nodes.borrow_mut();
        nodes.push(Node { data, parent: None, children: Vec::new(), depth: 0 });
        Handle { index: nodes.len() - 1, name: None, holds_html: false }
    }

    /// The parent of a node, and its place there. Repairs happen near the end, so the search starts there.
    fn place(&self, child: usize) -> Option<(usize, usize)> {
        let nodes = self.nodes.borrow();
        let parent = nodes[child].parent?;
        Some((parent, nodes[parent].children.iter().rposition(|&other| other == child)?))
    }

    fn insert(&self, parent: usize, before: Option<usize>, child: NodeOrText<Handle>) {
        let child = match child {
            NodeOrText::AppendNode(node) => node,
            NodeOrText::AppendText(text) => self.add(Data::Text(text)),
        };
        self.remove_from_parent(&child);
        let at = before.and_then(|sibling| self.place(sibling)).map(|(_, at)| at);
        let mut nodes = self.nodes.borrow_mut();
        let Node { children, depth, .. } = &mut nodes[parent];
        children.insert(at.unwrap_or(children.len()), child.index);
        let depth = *depth + 1;
        (nodes[child.index].parent, nodes[child.index].depth) = (Some(parent), depth);
        self.deepest.update(|deepest| deepest.max(depth));
    }
}

impl TreeSink for Dom {
    type Handle = Handle;
    type Output = Self;
    type ElemName<'a> = &'a QualName;

    fn finish(self) -> Self {
        self
    }

    fn parse_error(&self, _: Cow<'static, str>) {}

    fn set_quirks_mode(&self, _: QuirksMode) {}

    fn append_doctype_to_document(&self, _: StrTendril, _: StrTendril, _: StrTendril) {}

    fn get_document(&self) -> Handle {
        Handle { index: 0, name: None, holds_html: false }
    }

    fn elem_name<'a>(&'a self, target: &'a Handle) -> &'a QualName {
        target.name.as_deref().expect("html5ever asks only for the names of elements")
    }

    fn create_element(&self, name: QualName, attributes: Vec<Attribute>, flags: ElementFlags) -> Handle {
        let bytes: usize = attributes.iter().map(|it| it.name.local.len() + it.value.len()).sum();
        self.attribute_bytes.update(|before| before + bytes);
        let name = Rc::new(name);
        let Handle { index, .. } = self.add(Data::Element(name.clone(), attributes));
        Handle { index, name: Some(name), holds_html: flags.mathml_annotation_xml_integration_point }
    }

    fn create_comment(&self, text: StrTendril) -> Handle {
        self.add(Data::Comment(text))
    }

    fn create_pi(&self, target: StrTendril, data: StrTendril) -> Handle {
        self.create_comment(format!("?{target} {data}?").into())
    }

    fn append(&self, parent: &Handle, child: NodeOrText<Handle>) {
        self.insert(parent.index, None, child);
    }

    fn append_based_on_parent_node(&self, element: &Handle, previous: &Handle, child: NodeOrText<Handle>) {
        match self.place(element.index) {
            Some(_) => self.append_before_sibling(element, child),
            None => self.append(previous, child),
        }
    }

    fn append_before_sibling(&self, sibling: &Handle, child: NodeOrText<Handle>) {
        if let Some((parent, _)) = self.place(sibling.index) {
            self.insert(parent, Some(sibling.index), child);
        }
    }

    fn get_template_contents(&self, target: &Handle) -> Handle {
        target.clone()
    }

    fn allow_declarative_shadow_roots(&self, _: &Handle) -> bool {
        false
    }

    fn is_mathml_annotation_xml_integration_point(&self, handle: &Handle) -> bool {
        handle.holds_html
    }

    fn same_node(&self, a: &Handle, b: &Handle) -> bool {
        a.index == b.index
    }

    fn add_attrs_if_missing(&self, target: &Handle, mut added: Vec<Attribute>) {
        if let Data::Element(_, attributes) = &mut self.nodes.borrow_mut()[target.index].data {
            added.retain(|new| attributes.iter().all(|old| old.name != new.name));
            attributes.append(&mut added);
        }
    }

    fn remove_from_parent(&self, target: &Handle) {
        if let Some((parent, at)) = self.place(target.index) {
            let mut nodes = self.nodes.borrow_mut();
            nodes[parent].children.remove(at);
            nodes[target.index].parent = None;
        }
    }

    fn reparent_children(&self, node: &Handle, new_parent: &Handle) {
        let mut nodes = self.nodes.borrow_mut();
        for child in std::mem::take(&mut nodes[node.index].children) {
            nodes[child].parent = Some(new_parent.index);
            nodes[new_parent.index].children.push(child);
        }
    }
}
