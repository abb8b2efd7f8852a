//! Refuses a call that could never be made, when it is written and not when a query needs it.

use std::ops::Range;

use axml_tree::{Document, ELEMENTS, NodeId, Test};
use axml_xdm::Result;
use foldhash::HashSet;

use crate::call::{Call, Code, Target};
use crate::matcher::CALL;

/// Checks the form of the calls that start in these runs of nodes or hold the start of one, and the
/// syntax of their expressions. The names that they use need not exist yet.
pub fn check_calls(doc: &Document, runs: impl IntoIterator<Item = Range<NodeId>>) -> Result<()> {
    let (mut enclosing, mut parsed) = (HashSet::default(), HashSet::default());
    for run in runs.into_iter().filter(|_| doc.has_namespaces()) {
        let around = doc.contains(run.start).then(|| doc.ancestors(run.start, &CALL)).into_iter().flatten();
        for call in around.filter(|call| enclosing.insert(*call)).chain(doc.scan(run, &CALL)) {
            check(doc, call, &mut parsed)
                .map_err(|error| error.within(format_args!("the call {}", path(doc, call))))?;
        }
    }
    Ok(())
}

fn check(doc: &Document, id: NodeId, parsed: &mut HashSet<Code>) -> Result<()> {
    let Call { target, when, params, .. } = Call::read(doc, id)?;
    let query = if let Target::Query(code) = target { Some(code) } else { None };
    let own = [("query", query), ("when", when), ("key", Code::at(doc, id, "key"))];
    for (attribute, code) in own.into_iter().chain(params.into_iter().map(|param| ("select", param.select))) {
        let Some(code) = code.filter(|code| parsed.insert(code.clone())) else { continue };
        if let Some(error) =
            axml_xquery::check(&code.text, &code.options()).err().filter(|error| error.is("XPST0003"))
        {
            return Err(error
                .without_span()
                .within(format_args!("{attribute}={}", axml_xdm::quoted(&code.text))));
        }
    }
    Ok(())
}

/// Such as `/order/line[2]/axml:call[1]`.
fn path(doc: &Document, id: NodeId) -> String {
    let step = |id: NodeId| {
        let name = doc.name_ref(id).to_name();
        match doc.depth(id) {
            1 => format!("/{name}"),
            _ => format!(
                "/{name}[{}]",
                doc.preceding_siblings(id, &Test::element(name.uri(), name.local())).count() + 1
            ),
        }
    };
    let steps: Vec<_> = [id].into_iter().chain(doc.ancestors(id, &ELEMENTS)).map(step).collect();
    steps.into_iter().rev().collect()
}
