//! Writes the Atom and RSS feeds of subscriptions.

use axml_documents::Snapshot;
use axml_live::Bag;
use axml_tree::{Builder, Document, Fixup, Name, Sink, Test};
use axml_xdm::Result;
use jiff::Timestamp;

use super::events::{own, top};
use super::outlet::{leaf, tree, unfit};
use crate::Engine;

const ATOM: &str = "http://www.w3.org/2005/Atom";
const MAX_ENTRIES: usize = 1000;
const MAX_TITLE: usize = 200;

#[derive(Clone, Copy)]
pub enum Dialect {
    Atom,
    Rss,
}

impl Dialect {
    /// The namespace, and the names of the root and of an entry.
    fn names(self) -> (&'static str, &'static str, &'static str) {
        match self {
            Self::Atom => (ATOM, "feed", "entry"),
            Self::Rss => ("", "rss", "item"),
        }
    }

    fn name(self, local: &str) -> Name {
        Name::new("", self.names().0, local)
    }

    fn leaves(self, builder: &mut Builder, leaves: &[(&str, &str)]) {
        leaves.iter().for_each(|(local, text)| leaf(builder, &self.name(local), text));
    }

    /// The feed as it is stored, if it is.
    pub fn stored(self, engine: &Engine, state: &Snapshot, name: &str) -> Result<Option<Document>> {
        let (uri, root, _) = self.names();
        match own(engine, state, name)? {
            Some((_, tree)) if !tree.name_ref(top(&tree)).is(uri, root) => {
                let dialect = if matches!(self, Self::Atom) { "Atom" } else { "RSS" };
                Err(unfit(format!("the document {name} is there already, and is not an {dialect} feed")))
            }
            found => Ok(found.map(|(_, tree)| tree)),
        }
    }

    /// The feed with a new entry for each item that came, newest first.
    pub fn extended(
        self,
        engine: &Engine,
        state: &Snapshot,
        name: &str,
        change: &Bag,
        cursor: &str,
    ) -> Result<Document> {
        let ((uri, root, entry), mut builder) = (self.names(), Builder::document());
        let now = match self {
            Self::Atom => format!("{:.3}", Timestamp::now()),
            Self::Rss => Timestamp::now().strftime("%a, %d %b %Y %H:%M:%S GMT").to_string(),
        };
        builder.start_element(&self.name(root));
        self.head(&mut builder, engine.network().name(), name, &now);
        let came: Vec<_> = change.cells(1).collect();
        for (number, cell) in came.iter().enumerate().rev().take(MAX_ENTRIES) {
            let words = tree(cell)?.map(|tree| tree.string_pieces(tree.root()).collect::<String>());
            let words =
                words.filter(|words| !words.trim().is_empty()).unwrap_or_else(|| cell.text().to_string());
            let title: String = words.trim().chars().take(MAX_TITLE).collect();
            builder.start_element(&self.name(entry));
            self.entry(&mut builder, &format!("urn:axml:entry:{cursor}-{number}"), &title, cell.text(), &now);
            builder.end_element();
        }
        if let Some(before) = self.stored(engine, state, name)? {
            let (test, channel) = (Test::element(uri, entry), Test::element("", "channel"));
            let parent = before.children(top(&before), &channel).next().unwrap_or(top(&before));
            let declared = Vec::from_iter((!uri.is_empty()).then_some(("", uri)));
            let mut sink = Fixup::within(&mut builder, &declared);
            let kept = before.children(parent, &test).take(MAX_ENTRIES.saturating_sub(came.len()));
            kept.for_each(|entry| sink.copy(&before, entry));
        }
        if matches!(self, Self::Rss) {
            builder.end_element();
        }
        builder.end_element();
        builder.finish().map_err(unfit)
    }

    /// What comes between the root's name and the entries. RSS leaves its `channel` open.
    fn head(self, builder: &mut Builder, peer: &str, name: &str, now: &str) {
        let escaped: String = name.bytes().map(|byte| format!("{byte:02x}")).collect();
        let id = format!("urn:axml:feed:{peer}:{escaped}");
        match self {
            Self::Atom => {
                builder.namespace("", ATOM);
                self.leaves(builder, &[("id", &id), ("title", name), ("updated", now)]);
                builder.start_element(&self.name("author"));
                self.leaves(builder, &[("name", peer)]);
                builder.end_element();
            }
            Self::Rss => {
                let about = format!("Published by {peer}");
                builder.attribute(&self.name("version"), "2.0");
                builder.start_element(&self.name("channel"));
                self.leaves(
                    builder,
                    &[("title", name), ("link", &id), ("description", &about), ("lastBuildDate", now)],
                );
            }
        }
    }

    fn entry(self, builder: &mut Builder, id: &str, title: &str, content: &str, now: &str) {
        match self {
            Self::Atom => {
                self.leaves(builder, &[("id", id), ("title", title), ("updated", now), ("content", content)])
            }
            Self::Rss => {
                // Readers take a description for HTML.
                let html = content.replace('&', "&amp;").replace('<', "&lt;");
                self.leaves(builder, &[("title", title), ("pubDate", now), ("description", &html)]);
                builder.start_element(&self.name("guid"));
                builder.attribute(&self.name("isPermaLink"), "false");
                builder.text(id);
                builder.end_element();
            }
        }
    }
}
