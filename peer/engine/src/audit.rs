//! The audit log: a document with an event for each change of rights and each forwarded write.

use axml_documents::{AUDIT, Change, FullName, Space};
use axml_tree::{ANY, Builder, Document, ELEMENTS, Edit, Name, Position, Sink};
use axml_xdm::Result;

use crate::Engine;
use crate::errors::{from_documents, malformed};

impl Engine {
    /// Adds an event to the audit log. One that repeats the last only raises its count.
    pub fn audit(&self, peer: &str, action: &str, name: &str, detail: &str) -> Result<()> {
        let documents = self.documents();
        let transaction = documents.transaction();
        let snapshot = transaction.snapshot();
        let listed = snapshot.find(Space::Document, &FullName::new(AUDIT, documents.name()));
        let log = match listed {
            Some(listed) => snapshot.document(listed).map_err(from_documents)?,
            None => element(Builder::document(), "audit", &[])?,
        };
        let root =
            log.children(log.root(), &ELEMENTS).next().ok_or_else(|| malformed("the audit log is empty"))?;
        let facts = [("peer", peer), ("action", action), ("name", name), ("detail", detail)];
        let last = log
            .previous(log.end(root))
            .and_then(|id| log.ancestors(id, &ANY).find(|&above| log.parent(above) == Some(root)));
        let repeated = last
            .filter(|&last| facts.iter().all(|(key, value)| log.attribute(last, "", key) == Some(*value)));
        let before = repeated.and_then(|last| log.attribute(last, "", "count")?.parse::<u64>().ok());
        let (time, count) =
            (jiff::Timestamp::now().to_string(), before.unwrap_or(0).saturating_add(1).to_string());
        let event = element(
            Builder::new(),
            "event",
            &[&[("time", &*time)], &facts[..], &[("count", &*count)]].concat(),
        )?;
        let nodes = vec![event.into_root()];
        let edit = match repeated {
            Some(target) => Edit::Replace { target, nodes },
            None => Edit::Insert { target: root, position: Position::Last, nodes },
        };
        let (after, splices) = log.edit_with_splices(&[edit]).map_err(malformed)?;
        let change = match listed {
            Some(listed) => Change::edit(listed.entry(), after, splices),
            None => Change::put(AUDIT, after),
        };
        transaction.commit(vec![change], Vec::new()).map(drop).map_err(from_documents)
    }
}

fn element(mut builder: Builder, name: &str, attributes: &[(&str, &str)]) -> Result<Document> {
    builder.start_element(&Name::local_only(name));
    for (key, value) in attributes {
        builder.attribute(&Name::local_only(key), &value.replace(|c| !axml_xdm::lexical::is_char(c), "?"));
    }
    builder.end_element();
    builder.finish().map_err(malformed)
}
