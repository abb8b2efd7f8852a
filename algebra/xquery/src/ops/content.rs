//! The rules by which items become the content of a node, or the result of a query.

use axml_functions::output::Output;
use axml_tree::{Builder, Document, Fixup, Kind, Name, NodeId, Sink, TreeError};
use axml_xdm::{Error, Item, Result, Str, recurse};
use smallvec::SmallVec;

use crate::parallel::Place;
use crate::runtime::Lent;

/// Past so many bytes of attribute names on one element, duplicates are found by hashing.
const FEW_NAMES: usize = 256;

enum Target<'a, 's> {
    Result(&'a mut dyn Output),
    Node(&'a mut Fixup<&'s mut dyn Sink>),
}

/// What `declare copy-namespaces` says.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Copying {
    pub preserve: bool,
    pub inherit: bool,
}

impl Copying {
    pub const DEFAULT: Self = Self { preserve: true, inherit: true };
}

/// Takes the items of an element, of a document, or of the whole query.
pub struct Content<'a, 's> {
    target: Target<'a, 's>,
    copying: Copying,
    is_element: bool,
    has_children: bool,
    after_atom: bool,
    /// The first few attributes' local names and namespaces, each followed by a zero. Sharing the names
    /// themselves would have threads contend for their reference counts.
    attributes: SmallVec<[u8; 64]>,
    more_attributes: Option<Box<foldhash::HashSet<Name>>>,
}

pub fn tree_error(error: TreeError) -> Error {
    Error::new(error.code().unwrap_or("XPDY0130"), error.to_string())
}

/// The root of the tree that `fill` sends to `builder`.
pub fn build(
    mut builder: Builder,
    fill: impl FnOnce(&mut Fixup<&mut dyn Sink>) -> Result<()>,
) -> Result<Item> {
    fill(&mut Fixup::new(&mut builder))?;
    Ok(builder.finish().map_err(tree_error)?.into_root().into())
}

impl<'a, 's> Content<'a, 's> {
    pub fn of_result(output: &'a mut dyn Output) -> Self {
        Self::new(Target::Result(output), Copying::DEFAULT, false)
    }

    /// The content of the element whose start tag is open, or else of a document.
    #[inline]
    pub fn of_node(sink: &'a mut Fixup<&'s mut dyn Sink>, copying: Copying, is_element: bool) -> Self {
        Self::new(Target::Node(sink), copying, is_element)
    }

    #[inline]
    fn new(target: Target<'a, 's>, copying: Copying, is_element: bool) -> Self {
        let (attributes, more_attributes) = (SmallVec::new(), None);
        Self {
            target,
            copying,
            is_element,
            has_children: false,
            after_atom: false,
            attributes,
            more_attributes,
        }
    }

    /// Whether items are kept as they are, and not copied into a node.
    pub fn is_result(&self) -> bool {
        matches!(self.target, Target::Result(_))
    }

    pub fn copying(&self) -> Copying {
        self.copying
    }

    /// Whether elements that were written for its [`Self::place`] can be added by [`Self::xml`].
    pub fn takes_xml(&self) -> bool {
        match &self.target {
            Target::Result(output) => output.takes_xml(),
            Target::Node(sink) => sink.takes_xml() && self.copying == Copying::DEFAULT,
        }
    }

    pub fn place(&self) -> Place {
        match &self.target {
            Target::Result(_) => Place::Result,
            Target::Node(sink) => {
                Place::Element(sink.bindings().map(|(prefix, uri)| (prefix.into(), uri.into())).collect())
            }
        }
    }

    /// Adds written elements: one at a time to a result.
    pub fn xml(&mut self, elements: &[u8]) -> Result<()> {
        let write = |sink: &mut Fixup<&mut dyn Sink>| {
            sink.xml(elements);
            Ok(())
        };
        self.element(write).map(drop)
    }

    /// Ends an enclosed expression: the next value follows with no space.
    #[inline]
    pub fn end_part(&mut self) {
        self.after_atom = false;
    }

    /// Adds the element that `write` sends, with no tree in between. Gives `false` if that cannot be done.
    #[inline]
    pub fn element(&mut self, write: impl FnOnce(&mut Fixup<&mut dyn Sink>) -> Result<()>) -> Result<bool> {
        (self.has_children, self.after_atom) = (true, false);
        match &mut self.target {
            Target::Node(sink) => write(sink)?,
            Target::Result(output) => {
                if !output.begin_element()? {
                    return Ok(false);
                }
                write(&mut Fixup::new(output.sink()))?;
                output.end_element()?;
            }
        }
        Ok(true)
    }

    #[inline]
    pub fn item(&mut self, item: Lent) -> Result<()> {
        if let Target::Result(output) = &mut self.target {
            return output.item(item.to_item());
        }
        match item {
            Lent::Node(doc, id) => self.node(doc, id)?,
            Lent::Other(Item::Atomic(atom)) => {
                if self.after_atom {
                    self.text(" ");
                }
                match atom.as_str() {
                    Some(text) => self.text(text),
                    None => self.text(&atom.to_str()),
                }
                self.after_atom = true;
            }
            Lent::Other(Item::Array(array)) => {
                recurse(|| array.iter().flatten().try_for_each(|item| self.item((&*item).into())))?;
            }
            Lent::Other(other) => {
                return Err(Error::new(
                    "XQTY0105",
                    format!("a node cannot hold an item of type {}", other.type_name()),
                ));
            }
        }
        Ok(())
    }

    /// Adds a text node to a node under construction.
    pub fn text_node(&mut self, text: &str) {
        self.after_atom = false;
        self.text(text);
    }

    #[inline]
    fn text(&mut self, text: &str) {
        if let (false, Target::Node(sink)) = (text.is_empty(), &mut self.target) {
            self.has_children = true;
            sink.text(text);
        }
    }

    #[inline]
    fn node(&mut self, doc: &Document, id: NodeId) -> Result<()> {
        self.after_atom = false;
        match (doc.kind(id), &mut self.target) {
            (Kind::Text, _) => self.text(doc.value(id)),
            (Kind::Attribute, _) => self.attribute(&doc.name_ref(id).to_name(), doc.value(id))?,
            (Kind::Namespace, _) => self.namespace(doc.local_name(id), doc.value(id))?,
            (Kind::Document, _) => {
                doc.children(id, &axml_tree::ANY).try_for_each(|child| self.node(doc, child))?
            }
            (kind, Target::Node(sink)) => {
                self.has_children = true;
                match self.copying {
                    copying if kind == Kind::Element && copying != Copying::DEFAULT => {
                        copy_otherwise(sink, doc, id, copying)
                    }
                    _ => sink.copy(doc, id),
                }
            }
            (_, Target::Result(_)) => {}
        }
        Ok(())
    }

    fn start_tag(&mut self, what: impl Fn() -> String) -> Result<&mut Fixup<&'s mut dyn Sink>> {
        self.after_atom = false;
        match &mut self.target {
            Target::Node(sink) if self.is_element && !self.has_children => Ok(sink),
            _ if self.is_element => {
                Err(Error::new("XQTY0024", format!("{} comes after the element's other content", what())))
            }
            _ => Err(Error::new("XPTY0004", format!("a document node cannot hold {}", what()))),
        }
    }

    pub fn attribute(&mut self, name: &Name, value: &str) -> Result<()> {
        let (local, uri) = (name.local().as_bytes(), name.uri().as_bytes());
        let mut parts = self.attributes.split(|&byte| byte == 0);
        let mut earlier = std::iter::from_fn(|| parts.next().zip(parts.next()));
        let mut is_repeated = earlier.any(|other| other == (local, uri));
        if self.attributes.len() < FEW_NAMES {
            for part in [local, uri] {
                self.attributes.extend_from_slice(part);
                self.attributes.push(0);
            }
        } else {
            is_repeated |= !self.more_attributes.get_or_insert_default().insert(name.clone());
        }
        let sink = self.start_tag(|| format!("the attribute {name}"))?;
        if is_repeated {
            return Err(Error::new("XQDY0025", format!("the element has the attribute {name} twice")));
        }
        sink.attribute(name, value);
        Ok(())
    }

    fn namespace(&mut self, prefix: &str, uri: &str) -> Result<()> {
        let sink = self.start_tag(|| format!("the namespace {uri:?}"))?;
        sink.namespace(prefix, uri);
        sink.take_conflict().map_or(Ok(()), |prefix: Str| {
            Err(Error::new("XQDY0102", format!("the element binds the prefix {prefix:?} to two namespaces")))
        })
    }
}

/// Copies an element under `no-preserve` or `no-inherit`.
#[cold]
fn copy_otherwise(sink: &mut Fixup<&mut dyn Sink>, doc: &Document, id: NodeId, copying: Copying) {
    let mut bare = Builder::new();
    let stripped = (!copying.preserve).then(|| {
        let mut only_used = WithoutDeclarations(Fixup::new(&mut bare));
        axml_tree::replay(&mut only_used, doc, id..doc.end(id));
    });
    let stripped = stripped.and_then(|()| bare.finish().ok());
    let (doc, id) = stripped.as_ref().map_or((doc, id), |stripped| (stripped, stripped.root()));
    let mut namespaces = doc.in_scope_namespaces(id);
    let outer: Vec<Str> =
        if copying.inherit { Vec::new() } else { sink.bindings().map(|(prefix, _)| prefix.into()).collect() };
    for prefix in &outer {
        if namespaces.iter().all(|(own, _)| own != prefix) {
            namespaces.push((prefix, ""));
        }
    }
    sink.copy_element(doc, id, &namespaces);
}

/// Drops namespace declarations, so that a [`Fixup`] behind it adds just those that names need.
struct WithoutDeclarations<S>(S);

impl<S: Sink> Sink for WithoutDeclarations<S> {
    fn start_element(&mut self, name: &Name) {
        self.0.start_element(name);
    }

    fn namespace(&mut self, _: &str, _: &str) {}

    fn attribute(&mut self, name: &Name, value: &str) {
        self.0.attribute(name, value);
    }

    fn text(&mut self, text: &str) {
        self.0.text(text);
    }

    fn comment(&mut self, text: &str) {
        self.0.comment(text);
    }

    fn pi(&mut self, target: &str, data: &str) {
        self.0.pi(target, data);
    }

    fn end_element(&mut self) {
        self.0.end_element();
    }
}
