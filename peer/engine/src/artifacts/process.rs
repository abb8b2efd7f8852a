//! Reads the process that a document carries: its steps, its constraints and its log.

use std::collections::BTreeSet;

use axml_tree::{Document, ELEMENTS, NodeId, Test};
use axml_xdm::{Error, Result, lexical, ns};

/// A guarded step. A transition of a diagram compiles to one.
pub struct Step {
    pub id: NodeId,
    pub guard: String,
    /// Set for a transition.
    pub from: Option<String>,
    pub to: Option<String>,
    /// Only an update takes it.
    pub manual: bool,
}

pub struct Process {
    pub doc: Document,
    /// The document's root element, which is the context of every expression.
    pub root: NodeId,
    pub id: NodeId,
    pub steps: Vec<Step>,
    pub invariants: Vec<NodeId>,
    /// The `axml:fired` elements, oldest first.
    pub log: Vec<NodeId>,
}

pub fn fault(message: impl Into<String>) -> Error {
    Error::axml("process", message)
}

/// Each element of a process, with the attributes that it must have and those that it may.
const GRAMMAR: &[(&str, &[&str], &[&str])] = &[
    ("invariant", &["test"], &[]),
    ("transition", &["from", "to"], &["when", "manual", "service", "effect", "move"]),
    ("step", &["when"], &["to", "service", "effect", "move"]),
    ("fired", &["step", "key", "peer", "time"], &["to", "service", "effect", "move", "done"]),
];

fn check_element(doc: &Document, id: NodeId) -> Result<()> {
    let (name, get) = (doc.local_name(id), |attribute| doc.attribute(id, "", attribute));
    let known = GRAMMAR.iter().find(|(known, ..)| *known == name && doc.name_ref(id).uri() == ns::AXML);
    let (_, needed, optional) = known.ok_or_else(|| {
        fault(format!("a process holds axml:invariant, axml:transition and axml:step, not {name}"))
    })?;
    let mut present = doc.attributes(id, &axml_tree::ANY).map(|attribute| doc.local_name(attribute));
    let acts = ["service", "effect", "move"].into_iter().any(|action| get(action).is_some());
    let cause = if let Some(other) =
        present.find(|attribute| !needed.contains(attribute) && !optional.contains(attribute))
    {
        format!("has no attribute {other}")
    } else if let Some(missing) = needed.iter().find(|attribute| get(attribute).is_none()) {
        format!("needs the attribute {missing}")
    } else if ["from", "to"].into_iter().filter_map(get).any(|state| !lexical::is_ncname(state)) {
        "has a state that is not an XML name".into()
    } else if get("service").is_some() && get("effect").is_some() {
        "has both a service and an effect".into()
    } else if get("manual").is_some_and(|manual| manual != "true" || acts) {
        "may have manual=\"true\" only with no service, effect or move".into()
    } else if doc.children(id, &ELEMENTS).any(|param| {
        let has = |attribute| doc.attribute(param, "", attribute).is_some();
        doc.local_name(param) != "param" || !has("name") || name != "fired" && !has("select")
    }) {
        "holds only axml:param elements, each with a name and a select".into()
    } else {
        return Ok(());
    };
    Err(fault(format!("an axml:{name} {cause}")))
}

impl Process {
    /// `None` if the root element has no `axml:process` child.
    pub fn read(doc: &Document) -> Result<Option<Self>> {
        let test = Test::element(ns::AXML, "process");
        if !doc.has_namespaces() {
            return Ok(None);
        }
        let mut found = doc.descendants(doc.root(), &test).filter(|&id| doc.depth(id) == 2);
        let Some((id, root)) = found.next().and_then(|id| Some((id, doc.parent(id)?))) else {
            return Ok(None);
        };
        if found.next().is_some() {
            return Err(fault("a document carries one axml:process"));
        }
        let (steps, invariants, log) = Default::default();
        let mut process = Self { doc: doc.clone(), root, id, steps, invariants, log };
        for child in doc.children(id, &ELEMENTS) {
            check_element(doc, child)?;
            let get = |name| doc.attribute(child, "", name).map(String::from);
            let guard = match (get("from"), get("when")) {
                (Some(from), Some(when)) => format!("@state = '{from}' and ({when})"),
                (Some(from), None) => format!("@state = '{from}'"),
                (None, when) => when.unwrap_or_default(),
            };
            match doc.local_name(child) {
                "invariant" => process.invariants.push(child),
                "fired" => process.log.push(child),
                _ => process.steps.push(Step {
                    id: child,
                    guard,
                    from: get("from"),
                    to: get("to"),
                    manual: get("manual").is_some(),
                }),
            }
        }
        Ok(Some(process))
    }

    pub fn get(&self, id: NodeId, attribute: &str) -> Option<&str> {
        self.doc.attribute(id, "", attribute)
    }

    pub fn state(&self) -> &str {
        self.get(self.root, "state").unwrap_or_default()
    }

    pub fn is_diagram(&self) -> bool {
        self.steps.iter().any(|step| step.from.is_some())
    }

    /// The last firing, if its call has not been recorded as done.
    pub fn pending(&self) -> Option<NodeId> {
        self.log.last().copied().filter(|&last| self.get(last, "done").is_none())
    }

    /// The peer that it is yet to be moved to from `here`.
    pub fn destination(&self, here: &str) -> Option<&str> {
        let last = self
            .log
            .last()
            .copied()
            .filter(|&last| self.pending().is_none() && self.get(last, "peer") == Some(here))?;
        self.get(last, "move").filter(|to| *to != here)
    }

    /// All of it but the log and the last error.
    pub fn definition(&self) -> Vec<String> {
        let parts = self.invariants.iter().copied().chain(self.steps.iter().map(|step| step.id));
        let ends = ["start", "end"].map(|name| self.get(self.id, name).unwrap_or_default().to_owned());
        parts.map(|id| self.doc.node(id).to_xml()).chain(ends).collect()
    }

    fn edges(&self) -> impl Iterator<Item = (&str, &str)> {
        self.steps.iter().filter_map(|step| step.from.as_deref().zip(step.to.as_deref()))
    }

    fn ends(&self) -> impl Iterator<Item = &str> {
        self.get(self.id, "end").unwrap_or_default().split_whitespace()
    }

    /// Refuses a diagram with a state that cannot be reached, or that leads to no end.
    pub fn check_diagram(&self) -> Result<()> {
        if !self.is_diagram() {
            return Ok(());
        }
        let start = self.get(self.id, "start").filter(|_| self.ends().next().is_some());
        let start =
            start.ok_or_else(|| fault("a process with transitions needs the attributes start and end"))?;
        if self.steps.iter().any(|step| step.from.is_none() && step.to.is_some()) {
            return Err(fault("in a diagram only a transition sets the state, so an axml:step has no `to`"));
        }
        let states: BTreeSet<_> =
            self.edges().flat_map(|(from, to)| [from, to]).chain(self.ends()).chain([start]).collect();
        let reached = closure(vec![start], self.edges().collect());
        let ending = closure(self.ends().collect(), self.edges().map(|(from, to)| (to, from)).collect());
        let unreachable = states
            .difference(&reached)
            .map(|state| format!("the state {state} cannot be reached from {start}"));
        let dead = states.difference(&ending).map(|state| format!("the state {state} is a dead end"));
        let unknown = (!states.contains(self.state()))
            .then(|| format!("the root's state, {:?}, is not in it", self.state()));
        let faults: Vec<_> = unreachable.chain(dead).chain(unknown).collect();
        if faults.is_empty() {
            Ok(())
        } else {
            Err(fault(format!("the diagram is faulty: {}", faults.join("; "))))
        }
    }

    /// What a step does, in words.
    pub fn actions(&self, id: NodeId) -> String {
        let actions = [("service", "call"), ("effect", "apply"), ("to", "become"), ("move", "move to")];
        let words =
            actions.into_iter().filter_map(|(name, verb)| Some(format!("{verb} {}", self.get(id, name)?)));
        Vec::from_iter(words).join(", ")
    }

    /// The diagram for Graphviz.
    pub fn draw(&self) -> String {
        let quoted = |text: &str| format!("\"{}\"", text.replace('\\', "\\\\").replace('"', "\\\""));
        let mut lines = vec!["digraph process {".to_owned()];
        lines.extend(self.ends().map(|end| format!("  {} [peripheries=2];", quoted(end))));
        lines.push(format!("  {} [style=filled];", quoted(self.state())));
        for step in &self.steps {
            let label = ["when", "service", "effect", "move"]
                .into_iter()
                .filter_map(|name| Some(format!("{name} {}", self.get(step.id, name)?)));
            let [from, to] =
                [&step.from, &step.to].map(|state| quoted(state.as_deref().unwrap_or("any state")));
            lines.push(format!("  {from} -> {to} [label={}];", quoted(&Vec::from_iter(label).join("; "))));
        }
        lines.join("\n") + "\n}\n"
    }
}

fn closure<'a>(mut pending: Vec<&'a str>, edges: BTreeSet<(&'a str, &'a str)>) -> BTreeSet<&'a str> {
    let mut found = BTreeSet::new();
    while let Some(state) = pending.pop() {
        if found.insert(state) {
            pending
                .extend(edges.range((state, "")..).take_while(|(from, _)| *from == state).map(|(_, to)| to));
        }
    }
    found
}
