//! Readies posted events for a document or a running plan.

use axml_tree::{ANY, Builder, Document, ELEMENTS, Fixup, Kind, Name, Node, Sink, Test, replay};
use axml_xdm::{Error, Result, lexical, ns};
use jiff::{SignedDuration, Timestamp};

use super::events::{Window, top};

/// The attribute, in the `axml` namespace, that says when an event goes.
pub const EXPIRES: &str = "expires";
/// Events that took longer than this to read are marked again.
const READING: SignedDuration = SignedDuration::from_millis(500);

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
    /// The child elements of `posted` that fit the window. They are copied only if they must change.
    pub fn admit(posted: &Node, window: Window) -> Result<Self> {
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
        let mut parent = posted.clone();
        if posted.doc.has_namespaces() {
            let inert = axml_web::make_inert(&posted.doc)?;
            parent = inert.node(inert.at_rank(posted.doc.rank(posted.id)));
        }
        let mark = window.mark()?;
        let excess = length - window.keep.map_or(length, |keep| keep.min(length));
        if !is_ready || excess > 0 || !is_marked(&parent, length, mark.as_ref().map(|(_, end)| &**end)) {
            let copy = stamped(&parent, excess, mark)?;
            parent = copy.node(top(&copy));
        }
        Ok(Self { parent, length: length - excess })
    }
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

/// The events but the first few, each with this mark and no other.
fn stamped(Node { doc, id }: &Node, skipped: usize, mark: Option<(Name, String)>) -> Result<Document> {
    let mut sink = Fixup::new(Builder::document());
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
    stamper.sink.into_inner().finish().map_err(invalid)
}

/// Passes on events, and nothing that stands between them.
struct Stamper {
    sink: Fixup<Builder>,
    mark: Option<(Name, String)>,
    depth: usize,
    /// The start tag of an event is open, and has no mark yet.
    is_due: bool,
}

impl Stamper {
    /// Where content goes, if an event is open.
    fn content(&mut self) -> Option<&mut Fixup<Builder>> {
        if std::mem::take(&mut self.is_due)
            && let Some((name, end)) = &self.mark
        {
            self.sink.attribute(name, end);
        }
        (self.depth > 0).then_some(&mut self.sink)
    }
}

impl Sink for Stamper {
    fn start_element(&mut self, name: &Name) {
        self.content();
        self.sink.start_element(name);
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
