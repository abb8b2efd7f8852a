//! What a client asks of the engine, and what it learns about the answer.

use std::collections::BTreeSet;

use axml_syntax::Module;
use axml_tree::Name;
use axml_xdm::{Array, Atomic, AtomicType, Error, Item, ItemType, MapBuilder, Result, Sequence};
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// The JSON body of `/query`, `/update`, `/explain` and `/run`.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Request {
    /// The XQuery, or for [`Engine::run`](crate::Engine::run) the plan.
    pub query: String,
    /// The name of the document that is the context item.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub context: Option<String>,
    /// External variables. A string is untyped, so it takes the type that the query declares.
    #[serde(default, skip_serializing_if = "serde_json::Map::is_empty")]
    pub vars: serde_json::Map<String, Value>,
    /// Predeclared (prefix, URI) pairs; the prefix `""` is the default element namespace.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub namespaces: Vec<(String, String)>,
    /// Show calls instead of their results.
    #[serde(default)]
    pub raw: bool,
    /// Answer without what is unreachable, and list it.
    #[serde(default)]
    pub partial: bool,
    /// Refuse a replica that its owner has not confirmed.
    #[serde(default)]
    pub fresh: bool,
    /// When false, whole documents are fetched and the query runs here.
    #[serde(default = "yes")]
    pub optimize: bool,
    /// Allows guessed web requests, which may prove needless. It never changes the answer.
    #[serde(default)]
    pub speculate: bool,
}

fn yes() -> bool {
    true
}

impl Request {
    /// A query with every option at its default.
    pub fn new(query: impl Into<String>) -> Self {
        Self {
            query: query.into(),
            context: None,
            vars: serde_json::Map::new(),
            namespaces: Vec::new(),
            raw: false,
            partial: false,
            fresh: false,
            optimize: true,
            speculate: false,
        }
    }

    pub(crate) fn flags(&self) -> Flags {
        Flags {
            raw: self.raw,
            partial: self.partial,
            fresh: self.fresh,
            optimize: self.optimize,
            speculate: self.speculate,
            analyze: false,
            markup: false,
        }
    }

    pub(crate) fn variables(&self) -> Result<Vec<(Name, Sequence)>> {
        self.variables_for(&[])
    }

    /// A number goes as text to a variable that is declared to be a decimal, which no double is.
    pub(crate) fn variables_for(&self, modules: &[&Module]) -> Result<Vec<(Name, Sequence)>> {
        let variable = |(name, value): (&String, &Value)| {
            let name = variable_name(name);
            let globals = modules.iter().flat_map(|module| &module.globals);
            let is_decimal = globals.filter(|global| global.name == name).flat_map(|global| &global.ty).any(
                |ty| matches!(ty.item, ItemType::Atomic(kind) if kind.is_subtype_of(AtomicType::Decimal)),
            );
            let value = match value {
                Value::Number(number) if is_decimal => {
                    Atomic::untyped(digits(number, &name)?.as_str()).into()
                }
                _ => from_json(value)?,
            };
            Ok((name, value))
        };
        self.vars.iter().map(variable).collect()
    }
}

/// The number with no exponent, unless reading it as a double may have changed its digits.
fn digits(number: &serde_json::Number, variable: &Name) -> Result<String> {
    let Some(real) = number.as_f64().filter(|_| number.is_f64()) else { return Ok(number.to_string()) };
    let text = real.to_string();
    if text.replace(['-', '.'], "").trim_matches('0').len() > f64::DIGITS as usize {
        let message = format!("the JSON number for ${variable} has more than {} digits", f64::DIGITS);
        return Err(Error::new("FOCA0006", message).with_hint("send it as a string"));
    }
    Ok(text)
}

/// Reads `name` or `Q{uri}name`.
fn variable_name(text: &str) -> Name {
    match text.strip_prefix("Q{").and_then(|rest| rest.split_once('}')) {
        Some((uri, local)) => Name::new("", uri, local),
        None => Name::local_only(text),
    }
}

fn from_json(value: &Value) -> Result<Sequence> {
    let item: Item = match value {
        Value::Null => return Ok(Sequence::empty()),
        Value::Bool(truth) => Atomic::Boolean(*truth).into(),
        Value::String(text) => Atomic::untyped(text.as_str()).into(),
        Value::Number(number) => match (number.as_i64(), number.as_f64()) {
            (Some(whole), _) => Atomic::Integer(whole).into(),
            (_, Some(real)) => Atomic::Double(real).into(),
            _ => return Err(Error::new("FOAR0002", format!("the number {number} is out of range"))),
        },
        Value::Array(members) => Array::new(members.iter().map(from_json).collect::<Result<_>>()?).into(),
        Value::Object(entries) => {
            let mut map = MapBuilder::default();
            for (key, value) in entries {
                map.insert(Atomic::string(key.as_str()), from_json(value)?);
            }
            map.finish().into()
        }
    };
    Ok(item.into())
}

/// The options of a request that hold on every peer that works on it.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Flags {
    pub raw: bool,
    pub partial: bool,
    pub fresh: bool,
    pub optimize: bool,
    pub speculate: bool,
    /// Each node reports what it did.
    pub analyze: bool,
    /// The asking peer's output takes elements as text.
    #[serde(skip)]
    pub markup: bool,
}

impl Default for Flags {
    fn default() -> Self {
        Request::new("").flags()
    }
}

impl Flags {
    /// For work whose result is stored or sent on, and so must not come from a copy.
    pub fn fresh() -> Self {
        Self { fresh: true, ..Self::default() }
    }
}

/// What a query cost, and how far its answer can be trusted.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Stats {
    /// Bytes that the asking peer received from others.
    pub bytes_received: u64,
    /// The other peers that worked on it.
    pub peers: BTreeSet<String>,
    /// Calls made.
    pub calls: u64,
    /// Documents, services and listings that were read from a copy while their owner was away.
    pub stale: BTreeSet<String>,
    /// What a `partial` answer lacks.
    pub missing: BTreeSet<String>,
}

impl Stats {
    /// Adds what another peer reports of its share of the work.
    pub(crate) fn absorb(&mut self, other: Stats) {
        self.peers.extend(other.peers);
        self.calls += other.calls;
        self.stale.extend(other.stale);
        self.missing.extend(other.missing);
    }
}
