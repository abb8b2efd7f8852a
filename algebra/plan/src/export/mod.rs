//! Plans as documents: text for reading, XML and JSON for editing and running, Graphviz for drawing.

mod assumed;
mod graphviz;
mod input;
mod text;
mod written;
mod xml;

use std::str::FromStr;

pub use input::Input;
use serde::{Deserialize, Serialize};
pub use written::{assumptions_of, import, import_endless, is_plan, logical_of};

use crate::{Assumption, Plan};

/// A form in which a plan can be shown.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Format {
    #[default]
    Text,
    Xml,
    Json,
    Dot,
}

impl FromStr for Format {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        match name {
            "text" => Ok(Self::Text),
            "xml" => Ok(Self::Xml),
            "json" => Ok(Self::Json),
            "dot" => Ok(Self::Dot),
            _ => Err(format!("{name:?} is not a plan format: use text, xml, json or dot")),
        }
    }
}

impl Format {
    pub fn media_type(self) -> &'static str {
        match self {
            Self::Text => "text/plain; charset=utf-8",
            Self::Xml => "application/xml",
            Self::Json => "application/json",
            Self::Dot => "text/vnd.graphviz",
        }
    }
}

/// What a node asks another peer to keep of the nodes that it ships.
#[derive(Clone, Debug, Serialize)]
pub struct Fetch {
    pub node: String,
    /// A channel, or a call of `doc` or `collection`.
    pub source: String,
    pub pattern: String,
}

/// What a node did when the plan ran.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Measured {
    pub node: String,
    pub items: u64,
    /// What it sent to other peers.
    pub bytes: u64,
    /// From its start to its last item, waiting included.
    pub microseconds: u64,
}

/// A plan with all that is known about it.
#[derive(Clone, Debug, Default)]
pub struct Explanation {
    /// The query after normalisation.
    pub logical: String,
    pub plan: Plan,
    /// The rules that fired.
    pub rules: Vec<&'static str>,
    pub assumptions: Vec<Assumption>,
    pub fetches: Vec<Fetch>,
    /// The operators that the asking peer's evaluator chose.
    pub operators: String,
    /// Empty unless the plan was run.
    pub measured: Vec<Measured>,
    /// What the run asked of the web and of databases, one fact a line.
    pub outside: Vec<String>,
}

impl Explanation {
    pub fn render(&self, format: Format) -> String {
        match format {
            Format::Text => text::render(self),
            Format::Xml => xml::render(&written::Written::of(self)),
            Format::Json => {
                serde_json::to_string_pretty(&written::Written::of(self)).unwrap_or_default() + "\n"
            }
            Format::Dot => graphviz::render(self),
        }
    }

    /// A node that sends to several receivers is measured once for each.
    fn total(&self, node: &str) -> Option<Measured> {
        self.measured.iter().filter(|measured| measured.node == node).cloned().reduce(|a, b| Measured {
            items: a.items.max(b.items),
            bytes: a.bytes + b.bytes,
            microseconds: a.microseconds.max(b.microseconds),
            ..a
        })
    }
}
