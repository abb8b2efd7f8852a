//! Reads an `axml:call` element.

use std::collections::HashMap;
use std::sync::{Arc, LazyLock, Mutex};
use std::time::Duration;

use axml_syntax::{Axis, Expr, ExprKind};
use axml_tree::{ANY, Document, Kind, NodeId};
use axml_xdm::{Error, Result, Str, lexical, ns};
use axml_xquery::{Options, Query};
use foldhash::HashSet;
use serde::{Deserialize, Serialize};

use crate::analysis::{LazyDemands, Source, analyse_at_call};
use crate::lock;
use crate::marks::Reached;
use crate::session::Returns;

pub(crate) const AUTHOR: &str = "author";
const ATTRIBUTES: [&str; 12] = [
    "service", "query", "url", "mode", "every", "merge", "valid", "when", "distinct", "returns", "key",
    AUTHOR,
];

/// XQuery in an attribute, with the prefixes in scope there.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Code {
    /// The query.
    pub text: Str,
    /// Prefixes and their namespaces. The default namespace does not apply to a query.
    pub namespaces: Vec<(String, String)>,
}

impl Code {
    pub(crate) fn at(doc: &Document, id: NodeId, attribute: &str) -> Option<Self> {
        let text = doc.attribute(id, "", attribute)?;
        let used = doc
            .in_scope_namespaces(id)
            .into_iter()
            .filter(|(prefix, _)| !prefix.is_empty() && text.contains(prefix));
        Some(Self {
            text: text.into(),
            namespaces: used.map(|(prefix, uri)| (prefix.into(), uri.into())).collect(),
        })
    }

    pub(crate) fn options(&self) -> Options {
        Options { namespaces: self.namespaces.clone(), ..Options::default() }
    }
}

/// A `select` or a `when`, compiled.
pub(crate) struct Expression {
    pub query: Query,
    pub demands: Arc<LazyDemands>,
    pub reach: Reached,
    /// It uses an ancestor axis, so what it reads differs even between calls with one parent.
    pub walks_up: bool,
}

/// The expressions met so far, each compiled once.
#[derive(Default)]
pub(crate) struct Programs(Mutex<HashMap<Code, Result<Arc<Expression>>>>);

impl Programs {
    pub fn get(&self, code: &Code) -> Result<Arc<Expression>> {
        let compile = |code: &Code| {
            let module = axml_xquery::check(&code.text, &code.options())?;
            let demands = analyse_at_call(&module);
            let reach = Reached::new(&demands.reach(&Source::Site));
            let up = |expr: &Expr| {
                matches!(expr.kind, ExprKind::Step { axis: Axis::Ancestor | Axis::AncestorOrSelf, .. })
            };
            let walks_up = module.roots().flat_map(Expr::walk).any(|expr| {
                up(expr)
                    || expr
                        .standard_function()
                        .is_some_and(|(name, _)| matches!(name.local(), "lang" | "base-uri"))
            });
            Ok(Arc::new(Expression {
                query: Query::compile(&module)?,
                demands: Arc::new(LazyLock::new(Box::new(|| demands))),
                reach,
                walks_up,
            }))
        };
        lock(&self.0).entry(code.clone()).or_insert_with_key(compile).clone()
    }
}

/// What a call asks.
pub(crate) enum Target {
    Service(Str),
    Query(Code),
    Web(Str),
}

/// An `axml:param`, whose value is its `select` or else its content.
pub(crate) struct Param {
    pub id: NodeId,
    pub name: Str,
    pub select: Option<Code>,
}

pub(crate) struct Call {
    pub target: Target,
    /// It is manual, timed or pushed, and so stands for the results stored in it.
    pub stores: bool,
    pub params: Vec<Param>,
    pub when: Option<Code>,
    pub valid: Option<Duration>,
    pub returns: Option<Returns>,
}

/// A service's name without its peer.
pub(crate) fn bare(service: &str) -> &str {
    service.rsplit_once('@').map_or(service, |(name, _)| name)
}

/// Whether a node is an `axml:call` element.
pub fn is_call(doc: &Document, id: NodeId) -> bool {
    doc.kind(id) == Kind::Element && doc.name_ref(id).is(ns::AXML, "call")
}

/// Whether a node is an `axml:param` element.
pub fn is_param(doc: &Document, id: NodeId) -> bool {
    doc.kind(id) == Kind::Element && doc.name_ref(id).is(ns::AXML, "param")
}

pub(crate) fn is_blank(doc: &Document, id: NodeId) -> bool {
    match doc.kind(id) {
        Kind::Text => lexical::trim(doc.value(id)).is_empty(),
        kind => matches!(kind, Kind::Comment | Kind::Pi),
    }
}

/// The peer that a copied call names as its author. Any other call is by the author of its document.
pub fn named_author(doc: &Document, call: NodeId) -> Option<&str> {
    doc.attribute(call, "", AUTHOR)
}

/// Whether a call drops the results that equal a sibling.
pub fn is_distinct(doc: &Document, call: NodeId) -> bool {
    matches!(doc.attribute(call, "", "distinct"), Some("true" | "1"))
}

/// The guard and the selects of a call. One that does not compile fails when the call is made.
pub(crate) fn expressions(doc: &Document, call: NodeId, programs: &Programs) -> Vec<Arc<Expression>> {
    let selects =
        doc.children(call, &ANY).filter(|&id| is_param(doc, id)).filter_map(|id| Code::at(doc, id, "select"));
    Code::at(doc, call, "when")
        .into_iter()
        .chain(selects)
        .filter_map(|code| programs.get(&code).ok())
        .collect()
}

fn malformed(message: impl Into<String>) -> Error {
    Error::axml("call", message)
}

/// Reads `30s`, `10m`, `2h`, `1d` or `250ms`.
pub fn duration(text: &str) -> Result<Duration> {
    let (number, unit) = text.split_at(text.find(|c: char| !c.is_ascii_digit()).unwrap_or(text.len()));
    let unit = [("ms", 1), ("s", 1000), ("m", 60_000), ("h", 3_600_000), ("d", 86_400_000)]
        .into_iter()
        .find(|(name, _)| *name == unit);
    let millis =
        number.parse::<u64>().ok().zip(unit).and_then(|(number, (_, millis))| number.checked_mul(millis));
    millis.map(Duration::from_millis).ok_or_else(|| {
        malformed(format!("{text:?} is not a duration"))
            .with_hint("write a whole number and one of ms, s, m, h, d, such as 10m")
    })
}

impl Call {
    pub fn read(doc: &Document, id: NodeId) -> Result<Self> {
        let get = |name| doc.attribute(id, "", name);
        let mut own = doc
            .attributes(id, &ANY)
            .map(|attribute| doc.name_ref(attribute))
            .filter(|name| name.uri().is_empty());
        if let Some(name) = own.find(|name| !ATTRIBUTES.contains(&name.local())) {
            let hint = format!("the attributes are {}", ATTRIBUTES.join(", "));
            return Err(malformed(format!("a call has no attribute {:?}", name.local())).with_hint(hint));
        }
        for (name, allowed) in [
            ("mode", &["lazy", "manual", "push"][..]),
            ("merge", &["replace", "append"]),
            ("distinct", &["true", "false", "1", "0"]),
        ] {
            if let Some(value) = get(name).filter(|value| !allowed.contains(value)) {
                return Err(malformed(format!("{name}={value:?} is not one of {}", allowed.join(", "))));
            }
        }
        if ["service", "query", "url"].into_iter().filter_map(get).count() != 1 {
            return Err(malformed("a call needs exactly one of service, query and url"));
        }
        let target = match (get("service"), Code::at(doc, id, "query")) {
            (Some(service), _) => Target::Service(service.into()),
            (_, Some(code)) => Target::Query(code),
            _ => Target::Web(get("url").unwrap_or_default().into()),
        };
        let timed = get("every").map(duration).transpose()?.is_some();
        let stores = timed || matches!(get("mode"), Some("manual" | "push"));
        if !stores && get("key").is_some() {
            return Err(malformed("a lazy call stores no results, so it has no key"));
        }
        let (mut params, mut names) = (Vec::new(), HashSet::default());
        for child in doc.children(id, &ANY).filter(|&child| !is_blank(doc, child)) {
            if is_param(doc, child) {
                params.push(Param::read(doc, child, &mut names)?);
            } else if !stores {
                return Err(malformed("a lazy call holds only axml:param elements"));
            }
        }
        let returns = get("returns").map(Returns::parse).transpose()?;
        Ok(Self {
            target,
            stores,
            params,
            when: Code::at(doc, id, "when"),
            valid: get("valid").map(duration).transpose()?,
            returns,
        })
    }
}

impl Param {
    fn read<'a>(doc: &'a Document, id: NodeId, names: &mut HashSet<&'a str>) -> Result<Self> {
        let name = doc.attribute(id, "", "name").ok_or_else(|| malformed("an axml:param needs a name"))?;
        if let Some(other) = doc
            .attributes(id, &ANY)
            .map(|a| doc.name_ref(a))
            .find(|a| a.uri().is_empty() && !["name", "select"].contains(&a.local()))
        {
            return Err(malformed(format!(
                "an axml:param has a name and perhaps a select, but no {:?}",
                other.local()
            )));
        }
        if !names.insert(name) {
            return Err(malformed(format!("the parameter {name:?} is given twice")));
        }
        let select = Code::at(doc, id, "select");
        if select.is_some() && !doc.children(id, &ANY).all(|child| is_blank(doc, child)) {
            return Err(malformed(format!("the parameter {name:?} has both a select and content")));
        }
        Ok(Self { id, name: name.into(), select })
    }
}
