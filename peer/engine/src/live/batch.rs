//! Readies posted events for a document or a running plan.

use axml_documents::Documents;
use axml_tree::{ANY, Builder, ELEMENTS, Fixup, Kind, Name, NameRef, Node, Sink, Test, replay};
use axml_xdm::{Error, Result, lexical, ns};
use jiff::{SignedDuration, Timestamp};

use super::events::{Window, top};
use crate::errors::from_documents;

/// The attribute, in the `axml` namespace, that says when an event goes.
pub const EXPIRES: &str = "expires";
/// Events that took longer than this to read are marked again.
const READING: SignedDuration = SignedDuration::from_millis(500);
/// A batch of up to this many bytes may be copied in memory.
const SMALL: usize = 1 << 20;

pub fn invalid(cause: impl ToString) -> Error {
    Error::axml("malformed", cause.to_string())
}

/// Events whose calls are inert, and whose time to live is marked.
pub struct Batch {
    /// Its children are the events, and nothing else.
    pub parent: Node,
    pub length: usize,
}

impl Batch {
    /// The child elements of `posted` that fit the window. They are copied only if they must change,
    /// and a large copy goes straight to the `store` that they are meant for.
    pub fn admit(posted: &Node, window: Window, store: Option<&Documents>) -> Result<Self> {
        let (mut length, mut is_ready) = (0, true);
        for child in posted.doc.children(posted.id, &ANY) {
            match posted.doc.kind(child) {
                Kind::Element => length += 1,
                Kind::Text if !lexical::trim(posted.doc.value(child)).is_empty() => {
                    let text = axml_xdm::quoted(lexical::trim(posted.doc.value(child)));
                    return Err(invalid(format!(
                        "an event is an element, but the text {text} is outside any"
                    )));
                }
                _ => is_ready = false,
            }
        }
        let mark = window.mark()?;
        let excess = length - window.keep.map_or(length, |keep| keep.min(length));
        let end = mark.as_ref().map(|(_, end)| &**end);
        let parent = match is_ready && excess == 0 && is_inert(posted) && is_marked(posted, length, end) {
            true => posted.clone(),
            false => copy(posted, store, |builder| stamp(builder, posted, excess, mark))?,
        };
        Ok(Self { parent, length: length - excess })
    }

    /// The parent of the events as they will stand in `root`. If they are large, it shares their pages.
    pub fn fitted(&self, root: &Node, store: &Documents) -> Result<Node> {
        let Node { doc, id } = &self.parent;
        let (outer, own) = (root.doc.in_scope_namespaces(root.id), doc.in_scope_namespaces(*id));
        let fits = doc.depth(*id) == root.doc.depth(root.id)
            && own.iter().all(|binding| outer.contains(binding))
            && outer.iter().all(|binding| !binding.0.is_empty() || own.contains(binding));
        if fits || doc.byte_size() <= SMALL {
            return Ok(self.parent.clone());
        }
        copy(&self.parent, Some(store), |builder| {
            builder.start_element(&root.doc.name_ref(root.id).to_name());
            outer.iter().for_each(|(prefix, uri)| builder.namespace(prefix, uri));
            let mut sink = Fixup::within(&mut *builder, &outer);
            doc.children(*id, &ANY).for_each(|event| sink.copy(doc, event));
            builder.end_element();
        })
    }
}

/// The element that `write` makes of a batch. If that is large, its pages go to the store as they fill.
fn copy(batch: &Node, store: Option<&Documents>, write: impl FnOnce(&mut Builder)) -> Result<Node> {
    let staging = store.filter(|_| batch.doc.byte_size() > SMALL).map(Documents::stage);
    let mut builder = Builder::document();
    staging.iter().for_each(|staging| builder.on_page(staging.observer()));
    write(&mut builder);
    let copy = builder.finish();
    staging.map_or(Ok(()), |staging| staging.finish()).map_err(from_documents)?;
    copy.map(|copy| copy.node(top(&copy))).map_err(invalid)
}

/// The elements that [`axml_web::make_inert`] renames. That holds the pages which it rewrites in memory.
fn is_active(name: NameRef) -> bool {
    matches!(name.local(), "call" | "process") && name.uri() == ns::AXML
}

fn is_inert(Node { doc, id }: &Node) -> bool {
    !doc.has_namespaces()
        || !doc
            .descendants(*id, &Test::new(Kind::Element, Some(ns::AXML), None))
            .any(|element| is_active(doc.name_ref(element)))
}

/// Whether the events have no mark if there is no `end`, and otherwise all one that was made just now.
fn is_marked(Node { doc, id }: &Node, length: usize, end: Option<&str>) -> bool {
    let test = Test::attribute(ns::AXML, EXPIRES);
    let mut marks = doc.descendant_attributes(*id, &test).peekable();
    let (Some(text), Some(end)) = (marks.peek().map(|&mark| doc.value(mark)), end) else {
        return marks.peek().is_none() && end.is_none();
    };
    let age = text.parse::<Timestamp>().and_then(|made| Ok(end.parse::<Timestamp>()?.duration_since(made)));
    let depth = doc.depth(*id) + 2;
    age.is_ok_and(|age| (SignedDuration::ZERO..READING).contains(&age))
        && marks.filter(|&mark| doc.depth(mark) == depth && doc.value(mark) == text).count() == length
}

/// Writes the events but the first few, inert, each with this mark and no other.
fn stamp(builder: &mut Builder, Node { doc, id }: &Node, skipped: usize, mark: Option<(Name, String)>) {
    let mut sink = Fixup::new(builder);
    sink.start_element(&Name::local_only("events"));
    let namespaces = doc.in_scope_namespaces(*id);
    namespaces.iter().for_each(|(prefix, uri)| sink.namespace(prefix, uri));
    if let Some((name, _)) = mark.as_ref().filter(|_| namespaces.is_empty()) {
        sink.namespace(name.prefix(), name.uri());
    }
    let first = doc.children(*id, &ELEMENTS).nth(skipped).unwrap_or(doc.end(*id));
    let mut stamper = Stamper { sink, mark, depth: 0, is_due: false };
    replay(&mut stamper, doc, first..doc.end(*id));
    stamper.sink.end_element();
}

/// Passes on events, and nothing that stands between them.
struct Stamper<'a> {
    sink: Fixup<&'a mut Builder>,
    mark: Option<(Name, String)>,
    depth: usize,
    /// The start tag of an event is open, and has no mark yet.
    is_due: bool,
}

impl<'a> Stamper<'a> {
    /// Where content goes, if an event is open.
    fn content(&mut self) -> Option<&mut Fixup<&'a mut Builder>> {
        if std::mem::take(&mut self.is_due)
            && let Some((name, end)) = &self.mark
        {
            self.sink.attribute(name, end);
        }
        (self.depth > 0).then_some(&mut self.sink)
    }
}

impl Sink for Stamper<'_> {
    fn start_element(&mut self, name: &Name) {
        self.content();
        match is_active(name.borrowed()) {
            true => self.sink.start_element(&Name::new("inert", ns::INERT, name.local())),
            false => self.sink.start_element(name),
        }
        (self.is_due, self.depth) = (self.depth == 0, self.depth + 1);
    }

    fn namespace(&mut self, prefix: &str, uri: &str) {
        self.sink.namespace(prefix, uri);
    }

    fn attribute(&mut self, name: &Name, value: &str) {
        if !(self.depth == 1 && name.is(ns::AXML, EXPIRES)) {
            self.content().into_iter().for_each(|sink| sink.attribute(name, value));
        }
    }

    fn text(&mut self, text: &str) {
        self.content().into_iter().for_each(|sink| sink.text(text));
    }

    fn comment(&mut self, text: &str) {
        self.content().into_iter().for_each(|sink| sink.comment(text));
    }

    fn pi(&mut self, target: &str, data: &str) {
        self.content().into_iter().for_each(|sink| sink.pi(target, data));
    }

    fn end_element(&mut self) {
        self.content().into_iter().for_each(Sink::end_element);
        self.depth -= 1;
    }
}
