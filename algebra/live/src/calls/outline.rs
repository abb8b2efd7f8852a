//! What the calls of a document ask, and where they stand. While that holds, its stored part can be fed.

use axml_syntax::{Axis, BinaryOp, Expr, ExprKind, Module};
use axml_tree::{ANY, Document, ELEMENTS, Kind, Name, NodeId};
use axml_xdm::{Atomic, Error, Item, Moment, Result, Sequence, Str, lexical};
use axml_xquery::{Control, Inputs, Options, Query, check};
use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use super::trace::parents;
use super::{calls, is_param, stores};
use crate::analysis::Locality;
use crate::{Cell, carry, inputs, refusal};

/// Each commit to the document goes through its calls.
const MAX_CALLS: usize = 256;

/// The name of an ancestor, and the namespaces that it declares.
pub(crate) type Tag = (Name, Vec<(Str, Str)>);

/// XQuery, with the prefixes that it may use.
type Code = (Str, Vec<(String, String)>);

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) enum Target {
    Service(Str),
    Query(Code),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Asked {
    pub target: Target,
    /// By name.
    pub arguments: Vec<(Str, Vec<Cell>)>,
}

/// An element with calls among its children.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Parent {
    /// From the root down to the element.
    pub above: Vec<Tag>,
    /// The lazy calls whose guards hold, each with whether it is `distinct`.
    pub calls: Vec<(Asked, bool)>,
}

/// The calls of one document.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Outline {
    pub(super) uri: Str,
    pub(super) author: Str,
    pub(super) parents: Vec<Parent>,
}

impl Outline {
    /// The error says which call cannot be followed. `author` is the peer that bare names in `doc` mean.
    pub fn of(doc: &Document, author: &str) -> Result<Self> {
        let mut reader = Reader { doc, calls: calls(doc), expressions: HashMap::default() };
        if reader.calls.len() > MAX_CALLS {
            return Err(reader.unfit(&format!("among over {MAX_CALLS}")));
        }
        let ids = parents(doc);
        let tag = |id| {
            let declared = doc.declared_namespaces(id).map(|(prefix, uri)| (prefix.into(), uri.into()));
            (doc.name_ref(id).to_name(), declared.collect())
        };
        let parent = |&id: &NodeId| {
            let mut above: Vec<_> = [id].into_iter().chain(doc.ancestors(id, &ELEMENTS)).map(tag).collect();
            above.reverse();
            Parent { above, calls: Vec::new() }
        };
        let mut parents: Vec<_> = ids.iter().map(parent).collect();
        for call in reader.calls.clone() {
            let family = doc.parent(call).filter(|&id| id != doc.root()).and_then(|id| ids.get_index_of(&id));
            parents[family.ok_or_else(|| reader.unfit("as its root"))?].calls.extend(reader.call(call)?);
        }
        Ok(Self { uri: doc.uri().unwrap_or_default().into(), author: author.into(), parents })
    }

    /// What one call with constant parameters asks, even if it stores its results.
    pub(super) fn asked(doc: &Document, call: NodeId) -> Result<Asked> {
        let mut reader = Reader { doc, calls: Vec::new(), expressions: HashMap::default() };
        let mut params = doc.children(call, &ELEMENTS).filter(|&id| is_param(doc, id));
        if params.any(|id| doc.attribute(id, "", "select").is_some()) {
            return Err(reader.unfit("with a select"));
        }
        reader.allow(call, &["service", "query", "mode", "merge", "key"])?;
        reader.asked(call)
    }
}

/// A `select` or a `when`.
struct Expression {
    query: Query,
    /// It goes up at most so many levels.
    climbs: usize,
    /// It reads only attributes of the call's ancestors.
    is_attribute: bool,
}

struct Reader<'a> {
    doc: &'a Document,
    calls: Vec<NodeId>,
    expressions: HashMap<Code, Expression>,
}

impl Reader<'_> {
    fn unfit(&self, what: &str) -> Error {
        refusal(&format!("{} holds a call {what}", self.doc.uri().unwrap_or("a document")))
    }

    fn allow(&self, id: NodeId, allowed: &[&str]) -> Result<()> {
        let names = self.doc.attributes(id, &ANY).map(|attribute| self.doc.name_ref(attribute));
        let mut own = names.filter(|name| name.uri().is_empty()).map(|name| name.local());
        own.find(|name| !allowed.contains(name))
            .map_or(Ok(()), |name| Err(self.unfit(&format!("with `{name}`"))))
    }

    fn calls_inside(&self, id: NodeId) -> usize {
        let before = |end| self.calls.partition_point(|call| *call < end);
        before(self.doc.end(id)) - before(id)
    }

    /// `None` if it stores its results, or its guard is false.
    fn call(&mut self, id: NodeId) -> Result<Option<(Asked, bool)>> {
        let doc = self.doc;
        if self.calls_inside(id) > 1 {
            return Err(self.unfit("inside another"));
        } else if stores(doc, id) {
            let allowed = ["service", "query", "url", "mode", "every", "merge", "key", "when", "returns"];
            return self.allow(id, &allowed).map(|()| None);
        }
        self.allow(id, &["service", "query", "mode", "when", "distinct"])?;
        let is_distinct = match (doc.attribute(id, "", "mode"), doc.attribute(id, "", "distinct")) {
            (None | Some("lazy"), Some("true" | "1")) => true,
            (None | Some("lazy"), None | Some("false" | "0")) => false,
            _ => return Err(self.unfit("that is malformed")),
        };
        if self.content(id).any(|child| !is_param(doc, child)) {
            return Err(self.unfit("that is malformed"));
        }
        match self.code(id, "when").map(|guard| self.evaluate(id, guard)?.ebv()).transpose()? {
            Some(false) => Ok(None),
            _ => Ok(Some((self.asked(id)?, is_distinct))),
        }
    }

    /// The children but white space, comments and processing instructions.
    fn content(&self, id: NodeId) -> impl Iterator<Item = NodeId> {
        self.doc.children(id, &ANY).filter(|&child| match self.doc.kind(child) {
            Kind::Text => !lexical::trim(self.doc.value(child)).is_empty(),
            kind => kind == Kind::Element,
        })
    }

    fn code(&self, id: NodeId, attribute: &str) -> Option<Code> {
        let text = self.doc.attribute(id, "", attribute)?;
        let in_scope = self.doc.in_scope_namespaces(id).into_iter();
        let used = in_scope.filter(|(prefix, _)| !prefix.is_empty() && text.contains(prefix));
        Some((text.into(), used.map(|(prefix, uri)| (prefix.into(), uri.into())).collect()))
    }

    fn asked(&mut self, call: NodeId) -> Result<Asked> {
        let doc = self.doc;
        let target = match (doc.attribute(call, "", "service"), self.code(call, "query")) {
            (Some(service), None) => Target::Service(service.into()),
            (None, Some(code)) => Target::Query(code),
            _ => return Err(self.unfit("that is malformed")),
        };
        let mut arguments = Vec::<(Str, _)>::new();
        for param in doc.children(call, &ELEMENTS).filter(|&id| is_param(doc, id)) {
            self.allow(param, &["name", "select"])?;
            let name =
                doc.attribute(param, "", "name").filter(|name| arguments.iter().all(|(had, _)| had != name));
            let content: Vec<_> = self.content(param).collect();
            let value = match self.code(param, "select") {
                Some(select) if content.is_empty() => self.evaluate(call, select)?,
                Some(_) => return Err(self.unfit("that is malformed")),
                None if content.iter().any(|&id| doc.kind(id) == Kind::Element) => {
                    crate::feed::nodes(doc, content)
                }
                None => Atomic::untyped(doc.string_value(param).as_ref()).into(),
            };
            arguments
                .push((name.ok_or_else(|| self.unfit("that is malformed"))?.into(), carry::cells(&value)?));
        }
        Ok(Asked { target, arguments })
    }

    /// The value of an expression that cannot meet the results of other calls.
    fn evaluate(&mut self, call: NodeId, code: Code) -> Result<Sequence> {
        let unfit = self.unfit("whose select or guard may read more than what is stored beside it");
        if !self.expressions.contains_key(&code) {
            let module = check(&code.0, &Options { namespaces: code.1.clone(), ..Options::default() })?;
            self.expressions.insert(code.clone(), Expression::new(&module).ok_or_else(|| unfit.clone())??);
        }
        let Expression { query, climbs, is_attribute } = &self.expressions[&code];
        let top = self.doc.ancestors(call, &ANY).take(*climbs).last().unwrap_or(call);
        if !is_attribute && self.calls_inside(top) > 1 {
            return Err(unfit);
        }
        let context = Some(Item::from(self.doc.node(call)));
        query.evaluate(Inputs { context, ..inputs(Moment::from_unix(0, 0, 0), Control::default()) })
    }
}

impl Expression {
    /// `None` unless it is short work, and stays below the ancestors that it climbs to.
    fn new(module: &Module) -> Option<Result<Self>> {
        use ExprKind::*;
        let (locality, parts) = (Locality::of(module), || module.body.walk());
        let axis = |part: &Expr| if let Step { axis, .. } = part.kind { Some(axis) } else { None };
        let is_simple = |part: &Expr| match part.kind {
            Binary(BinaryOp::Range, ..) | Call(axml_syntax::Callee::User(_), _) => false,
            Step { axis: Axis::Parent, .. } | Literal(_) | Sequence(_) | ContextItem => true,
            Step { .. } | Path(..) | Filter(..) | Map(..) | Binary(..) | If(..) | Call(..) => {
                locality.admits(part)
            }
            _ => false,
        };
        let climbs = parts().filter(|part| axis(part) == Some(Axis::Parent)).count();
        let is_attribute = matches!(&module.body.kind, Path(_, last) if axis(last) == Some(Axis::Attribute))
            && parts().all(|part| match &part.kind {
                Step { axis: Axis::Parent | Axis::Attribute, predicates, .. } => predicates.is_empty(),
                kind => matches!(kind, Path(..)),
            });
        parts().all(is_simple).then(|| Ok(Self { query: Query::compile(module)?, climbs, is_attribute }))
    }
}
