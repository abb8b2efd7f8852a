//! The difference between two versions, a node a line. Pages that they share are never read.

use std::io::{self, Write};
use std::ops::Range;
use std::time::{Duration, Instant};

use axml_tree::{ANY, Document, Kind, NodeId, Test};
use similar::{Algorithm, DiffTag, capture_diff_slices_deadline};

/// After this long the rest is reported in larger hunks than need be.
const PATIENCE: Duration = Duration::from_secs(5);
const MAX_INDENT: usize = 40;

/// The pairs of ranges in which two lists differ.
fn differences<T: Ord + std::hash::Hash>(old: &[T], new: &[T], deadline: Instant) -> Vec<[Range<usize>; 2]> {
    let steps = capture_diff_slices_deadline(Algorithm::Myers, old, new, Some(deadline));
    steps
        .iter()
        .filter(|step| step.tag() != DiffTag::Equal)
        .map(|step| [step.old_range(), step.new_range()])
        .collect()
}

/// One of the two versions.
struct Side<'a> {
    tree: &'a Document,
    /// The number of nodes before each page, and in all.
    starts: Vec<u64>,
    /// For each depth, the last element whose position was counted, so that counting is done once.
    counted: Vec<Option<(NodeId, usize)>>,
}

impl<'a> Side<'a> {
    fn new(tree: &'a Document) -> Self {
        let mut starts = vec![0];
        for page in tree.pages() {
            starts.push(starts[starts.len() - 1] + page.rows() as u64);
        }
        Self { tree, starts, counted: Vec::new() }
    }

    fn nodes(&self, pages: &Range<usize>) -> Vec<NodeId> {
        let (first, end) = (self.starts[pages.start], self.starts[pages.end]);
        let mut next = self.tree.at_rank(first);
        (first..end)
            .map(|_| {
                let id = next;
                next = self.tree.next(id);
                id
            })
            .collect()
    }

    fn line(&self, id: NodeId) -> (u32, String) {
        let (name, value) =
            (self.tree.name(id).map(|name| name.to_string()).unwrap_or_default(), self.tree.value(id));
        let text = match self.tree.kind(id) {
            Kind::Document => "/".into(),
            Kind::Element => format!("<{name}>"),
            Kind::Attribute => format!("@{name}={value:?}"),
            Kind::Namespace if name.is_empty() => format!("xmlns={value:?}"),
            Kind::Namespace => format!("xmlns:{name}={value:?}"),
            Kind::Text => format!("{value:?}"),
            Kind::Comment => format!("<!--{}-->", value.escape_debug()),
            Kind::Pi => format!("<?{name} {}?>", value.escape_debug()),
        };
        (self.tree.depth(id), text)
    }

    /// The path of the element around a node, as in `/orders/order[17]/total`.
    fn path(&mut self, id: NodeId) -> String {
        let mut steps: Vec<NodeId> = self.tree.ancestors(id, &ANY).collect();
        steps.pop();
        self.counted.resize(self.counted.len().max(steps.len()), None);
        let mut path = String::new();
        for (step, counted) in steps.into_iter().rev().zip(&mut self.counted) {
            let Some(name) = self.tree.name(step) else { continue };
            let test = Test::named(Kind::Element, &name);
            let mut position = 0;
            for sibling in [step].into_iter().chain(self.tree.preceding_siblings(step, &test)) {
                if let Some((_, known)) = counted.filter(|(known, _)| *known == sibling) {
                    position += known;
                    break;
                }
                position += 1;
            }
            *counted = Some((step, position));
            path += &if position > 1 { format!("/{name}[{position}]") } else { format!("/{name}") };
        }
        if path.is_empty() { "/".into() } else { path }
    }
}

/// Writes hunks, each headed `@@ PATH`, of `-` and `+` lines. `None` is a deleted document.
pub fn write_diff(old: Option<&Document>, new: Option<&Document>, out: &mut dyn Write) -> io::Result<()> {
    let doctypes = [old, new].map(|tree| tree.and_then(Document::doctype));
    if doctypes[0] != doctypes[1] {
        writeln!(out, "@@ DOCTYPE")?;
        for (sign, doctype) in ['-', '+'].into_iter().zip(doctypes) {
            doctype.into_iter().flat_map(str::lines).try_for_each(|line| writeln!(out, "{sign} {line}"))?;
        }
    }
    let empty = axml_tree::Builder::document().finish().map_err(io::Error::other)?;
    let mut sides = [old, new].map(|tree| Side::new(tree.unwrap_or(&empty)));
    let [old_pages, new_pages] =
        [0, 1].map(|side| sides[side].tree.pages().iter().map(|page| page.hash().0).collect::<Vec<_>>());
    let deadline = Instant::now() + PATIENCE;
    for pages in differences(&old_pages, &new_pages, deadline) {
        let nodes = [0, 1].map(|side| sides[side].nodes(&pages[side]));
        let lines = [0, 1].map(|side| nodes[side].iter().map(|id| sides[side].line(*id)).collect::<Vec<_>>());
        for hunk in differences(&lines[0], &lines[1], deadline) {
            let changed = || (0..2).flat_map(|side| hunk[side].clone().map(move |at| (side, at)));
            let Some((side, at)) = changed().min_by_key(|&(side, at)| lines[side][at].0) else { continue };
            writeln!(out, "@@ {}", sides[side].path(nodes[side][at]))?;
            let top = lines[side][at].0;
            for (side, at) in changed() {
                let (depth, text) = &lines[side][at];
                let indent = 2 * ((depth - top) as usize).min(MAX_INDENT);
                writeln!(out, "{} {:indent$}{text}", ['-', '+'][side], "")?;
            }
        }
    }
    Ok(())
}
