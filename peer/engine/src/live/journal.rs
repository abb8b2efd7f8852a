//! The peer's own events, as a document. They are recorded only while that document exists.

use std::collections::BTreeSet;
use std::time::Duration;

use axml_documents::{FullName, Space};
use axml_net::Event;
use axml_tree::{Builder, Name, Sink};
use jiff::Timestamp;
use parking_lot::Mutex;
use tokio::sync::Notify;

use super::events::Window;
use crate::Engine;

const DOCUMENT: &str = "axml/events";
const KEEP: usize = 1000;
const LAG_CHECK: Duration = Duration::from_secs(10);

type Noted = (&'static str, Vec<(&'static str, String)>);

#[derive(Default)]
pub struct Journal {
    unwritten: Mutex<Vec<Noted>>,
    bell: Notify,
}

impl Engine {
    fn keeps_journal(&self) -> bool {
        self.documents()
            .snapshot()
            .find(Space::Document, &FullName::new(DOCUMENT, self.network().name()))
            .is_some()
    }

    /// Records an event soon, as an element with these attributes. It does not wait.
    pub(super) fn journal(
        &self,
        name: &'static str,
        attributes: impl IntoIterator<Item = (&'static str, String)>,
    ) {
        if self.keeps_journal() {
            // A name or an error could show a restricted document to the journal's readers.
            let (documents, own) = (self.documents(), FullName::new(DOCUMENT, self.network().name()));
            let is_discreet = !documents.rights().restricts(Space::Document, &own)
                && documents.snapshot().restricted().any(|entry| entry.name.name != axml_documents::AUDIT);
            let attributes = attributes
                .into_iter()
                .filter(|(key, _)| !is_discreet || !["document", "error"].contains(key));
            let attributes = [("at", format!("{:.3}", Timestamp::now()))].into_iter().chain(attributes);
            self.live().journal.unwritten.lock().push((name, attributes.collect()));
            self.live().journal.bell.notify_one();
        }
    }

    pub(super) fn journal_member(&self, event: Event) {
        let (name, peer) = match event {
            Event::Connected(peer) => ("connected", peer),
            Event::Disconnected(peer) => ("away", peer),
            Event::Joined(peer) => ("joined", peer),
            Event::Removed(peer) => ("left", peer),
        };
        self.journal(name, [("peer", peer.to_string())]);
    }

    fn write_journal(&self) {
        let mut builder = Builder::document();
        for (name, attributes) in std::mem::take(&mut *self.live().journal.unwritten.lock()) {
            builder.start_element(&Name::local_only(name));
            for (name, value) in attributes {
                builder.attribute(
                    &Name::local_only(name),
                    &value.replace(|c| !axml_xdm::lexical::is_char(c), "\u{FFFD}"),
                );
            }
            builder.end_element();
        }
        let Some(batch) = builder.finish().ok().filter(|batch| batch.node_count() > 1) else { return };
        if let Err(error) =
            self.append(DOCUMENT, &batch.into_root(), Window { keep: Some(KEEP), within: None }, None)
        {
            tracing::warn!(%error, "the peer's events were not recorded");
        }
    }
}

pub async fn write(engine: Engine) {
    loop {
        engine.live().journal.bell.notified().await;
        let here = engine.clone();
        _ = tokio::task::spawn_blocking(move || here.write_journal()).await;
    }
}

/// Records, once, each copy that is found stuck at one version by two checks in a row.
pub async fn watch_lag(engine: Engine) {
    let (mut suspected, mut told) = (BTreeSet::new(), BTreeSet::new());
    loop {
        tokio::time::sleep(LAG_CHECK).await;
        let copies = if engine.keeps_journal() { engine.documents().copies().await } else { Vec::new() };
        let mut behind = BTreeSet::new();
        for copy in copies.into_iter().filter(|copy| copy.behind > 0) {
            let key = (copy.name.to_string(), copy.holder.to_string(), copy.version);
            if suspected.contains(&key) && told.insert(key.clone()) {
                engine.journal(
                    "lag",
                    [
                        ("document", key.0.clone()),
                        ("peer", key.1.clone()),
                        ("behind", copy.behind.to_string()),
                    ],
                );
            }
            behind.insert(key);
        }
        told.retain(|key| behind.contains(key));
        suspected = behind;
    }
}
