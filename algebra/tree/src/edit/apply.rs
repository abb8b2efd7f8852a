//! Carries out the steps of an edit, rewriting the pages beside them and sharing the rest.

use std::ops::Range;
use std::sync::Arc;

use super::Splice;
use super::plan::{Content, Plan, Step};
use super::tag::start_tag;
use crate::index::STALE;
use crate::{ANY, Builder, Document, Fixup, Name, NameRef, Node, NodeId, PageObserver, Sink, TreeError};

/// A rewritten page lighter than this takes in the next one, so that deletions leave no crumbs.
const CRUMB: usize = 2 << 10;

struct Rewrite<'a> {
    old: &'a Document,
    builder: Builder,
    /// The new number of each old page that is shared.
    moves: Vec<u32>,
}

pub(super) fn apply(
    old: &Document,
    plan: &Plan<'_>,
    observer: Option<PageObserver>,
) -> Result<(Document, Vec<Splice>), TreeError> {
    let mut rewrite = Rewrite { old, builder: Builder::new(), moves: vec![STALE; old.pages().len()] };
    rewrite.builder.writer.on_page = observer;
    rewrite.builder.writer.reserve(old.pages().len() + old.pages().len() / 8);
    let mut splices = Vec::with_capacity(plan.steps.len());
    let mut at = old.root();
    for step in &plan.steps {
        rewrite.keep(at..step.removed.start, !splices.is_empty(), true);
        let start = rewrite.builder.rows();
        rewrite.write(step, plan)?;
        splices.push((step.removed.clone(), start..rewrite.builder.rows()));
        at = step.removed.end;
    }
    rewrite.keep(at..old.limit(), !splices.is_empty(), false);

    let pages = rewrite.builder.writer.finish()?;
    let unchanged = rewrite.unchanged_values();
    let indexes = old.indexes().inherit(rewrite.moves, &unchanged, pages.len());
    let new = Document::assemble(pages, Some(Box::new(old.meta().clone())), Some(Arc::new(indexes)));
    let splice = |(removed, ranks): (_, Range<u64>)| Splice {
        removed,
        inserted: new.at_rank(ranks.start)..new.at_rank(ranks.end),
    };
    let splices = splices.into_iter().map(splice).collect();
    Ok((new, splices))
}

impl Rewrite<'_> {
    /// Carries over old rows. A page beside a step is rewritten, because text may merge there.
    fn keep(&mut self, range: Range<NodeId>, follows_step: bool, precedes_step: bool) {
        let first = follows_step.then_some(range.start.page());
        let last = self.old.previous(range.end).filter(|_| precedes_step).map(NodeId::page);
        let writer = &mut self.builder.writer;
        for (number, page, rows) in self.old.spans(range) {
            let takes_crumb = first.is_some_and(|first| number == first + 1) && writer.weight() < CRUMB;
            if first == Some(number) || last == Some(number) || takes_crumb {
                writer.copy_rows(page, rows, 0);
            } else {
                writer.share(page);
                self.moves[number] = (writer.position().page() - 1) as u32;
            }
        }
    }

    fn write(&mut self, step: &Step<'_>, plan: &Plan<'_>) -> Result<(), TreeError> {
        self.builder.move_to(step.depth);
        match &step.content {
            Content::Leaf { kind, name, value } => {
                let name = name.as_ref().map_or(NameRef::NONE, Name::borrowed);
                self.builder.writer.push(*kind, name, step.depth, value);
            }
            &Content::Tag(id) => {
                let undeclare =
                    self.old.parent(id).is_some_and(|parent| plan.new_defaults.contains_key(&parent));
                let tag = start_tag(self.old, id, &plan.changes, undeclare)?;
                self.builder.start_element(&tag.name);
                for (prefix, uri) in &tag.namespaces {
                    self.builder.namespace(prefix, uri);
                }
                for (name, value) in &tag.attributes {
                    self.builder.attribute(name, value);
                }
            }
            Content::Children(Node { doc, id }) => {
                let shift = step.depth.wrapping_sub(doc.depth(*id) + 1);
                self.builder.copy_content(doc, doc.content_start(*id)..doc.end(*id), shift);
            }
            Content::Nodes { nodes, .. } if nodes.is_empty() => {}
            Content::Nodes { parent, nodes } => {
                let mut scope = self.old.in_scope_namespaces(*parent);
                scope.extend(plan.new_defaults.get(parent).map(|&uri| ("", uri)));
                let mut sink = Fixup::within(&mut self.builder, &scope);
                for node in nodes {
                    sink.copy(&node.doc, node.id);
                }
            }
        }
        Ok(())
    }

    /// The shared pages in which no node's string value changed: those with no ancestor of a
    /// rewritten page.
    fn unchanged_values(&self) -> Vec<u32> {
        let mut moves = self.moves.clone();
        let mut seen = NodeId::ROOT;
        for number in
            (1..moves.len()).filter(|&number| self.moves[number] == STALE && self.moves[number - 1] != STALE)
        {
            let start = NodeId::at(number, 0);
            for ancestor in self.old.ancestors(start, &ANY).take_while(|&ancestor| ancestor >= seen) {
                moves[ancestor.page()] = STALE;
            }
            seen = start;
        }
        moves
    }
}
