//! `POST /words`: the names that the shell and the console offer while a query is typed.

use std::collections::BTreeSet;

use axml_documents::{Pattern, Space};
use axml_engine::{Control, Request};
use axml_functions::output::{Style, Writer};
use serde::{Deserialize, Serialize};

use crate::http::{Exchange, Failure};
use crate::peer::Peer;

const MOST_DOCUMENTS: usize = 5000;
/// Names are taken from so many documents, and from so many elements at the start of each.
const SAMPLED: (usize, usize) = (4, 200_000);

#[derive(Default, Serialize, Deserialize)]
pub struct Words {
    /// Each function's name and signature.
    pub functions: Vec<(String, String)>,
    pub documents: Vec<String>,
    /// Element names, and attribute names after `@`, of the documents that the query mentions.
    pub names: BTreeSet<String>,
}

pub fn post(peer: &Peer, exchange: &mut Exchange) -> Result<(), Failure> {
    let request: Request = exchange.json()?;
    let snapshot = peer.documents.snapshot();
    let listed = snapshot.list(Space::Document, &Pattern::everything());
    let quoted = request.query.split(['"', '\'']).skip(1).step_by(2).take(64);
    let patterns: Vec<_> =
        quoted.chain(request.context.as_deref()).map(|text| Pattern::parse(text, "*")).collect();
    let mentioned =
        patterns.iter().filter_map(|pattern| snapshot.list(Space::Document, pattern).into_iter().next());
    let sample = mentioned
        .take(SAMPLED.0)
        .filter_map(|listed| names(peer, &listed.name().to_string(), exchange.control()));
    let words = Words {
        functions: functions(),
        documents: listed.iter().take(MOST_DOCUMENTS).map(|listed| listed.name().to_string()).collect(),
        names: sample.flatten().collect(),
    };
    exchange.reply(&words)
}

fn functions() -> Vec<(String, String)> {
    let declarations = axml_functions::FAMILIES.iter().flat_map(|(_, family)| *family);
    let signatures = declarations.map(|declaration| declaration.text.trim_start_matches("fn:"));
    signatures.filter_map(|text| Some((text.split_once('(')?.0.to_owned(), text.to_owned()))).collect()
}

/// A query does this, so that it runs where the document is. One that cannot be read has no names.
fn names(peer: &Peer, document: &str, control: Control) -> Option<Vec<String>> {
    let uri = document.replace('&', "&amp;").replace('"', "&quot;");
    let query = format!(
        r#"distinct-values(subsequence(doc("{uri}")//*, 1, {}) ! (name(), @* ! ("@" || name())))"#,
        SAMPLED.1
    );
    let mut writer = Writer::new(Vec::new(), Style::Text);
    peer.engine.query(&Request { raw: true, ..Request::new(query) }, &mut writer, control).ok()?;
    Some(String::from_utf8(writer.finish().ok()?).ok()?.lines().map(String::from).collect())
}
