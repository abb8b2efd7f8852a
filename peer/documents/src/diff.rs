//! The difference between two versions, a node a line. Pages that they share are never read.

use std::hash::Hash;
use std::io::{self, Write};
use std::ops::Range;
use std::time::{Duration, Instant};

use axml_tree::{ANY, Document, Kind, NodeId, Test};
use similar::{Algorithm, DiffTag, capture_diff_slices_deadline};

/// The search for the fewest changes is quadratic in their number, so it has only this long in all.
const PATIENCE: Duration = Duration::from_millis(500);
/// After that, lists are compared so many entries at a time, or more where they do not meet in those.
const WINDOW: usize = 256;
const MAX_WINDOW: usize = 16 * 1024;
/// Lists meet where they have so many entries in a row in common.
const MEETING: usize = 4;
const MAX_INDENT: usize = 40;

type Hunk = [Range<usize>; 2];

/// The pairs of ranges in which two lists differ.
fn differences<T: Ord + Hash>(old: &[T], new: &[T], deadline: Instant) -> Vec<Hunk> {
    let compare =
        |old, new, deadline| capture_diff_slices_deadline(Algorithm::Myers, old, new, Some(deadline));
    let (mut hunks, mut done, mut window) = (Vec::new(), [0, 0], usize::MAX);
    while done != [old.len(), new.len()] {
        let rest = [&old[done[0]..], &new[done[1]..]];
        let [old, new] = rest.map(|rest| &rest[..window.min(rest.len())]);
        let is_first = window == usize::MAX && old.len() + new.len() > WINDOW;
        let mut steps = compare(old, new, if is_first { deadline } else { Instant::now() + PATIENCE / 10 });
        if is_first && Instant::now() > deadline {
            window = WINDOW;
            continue;
        } else if rest.iter().any(|rest| rest.len() > window) {
            match steps
                .iter()
                .rposition(|step| step.tag() == DiffTag::Equal && step.old_range().len() >= MEETING)
            {
                Some(last) => {
                    steps.truncate(last + 1);
                    window = WINDOW;
                }
                None if window < MAX_WINDOW => {
                    window *= 4;
                    continue;
                }
                None => {}
            }
        }
        for step in steps {
            let lengths = [step.old_range().len(), step.new_range().len()];
            let hunk = [0, 1].map(|side| done[side]..done[side] + lengths[side]);
            done = [hunk[0].end, hunk[1].end];
            hunks.extend((step.tag() != DiffTag::Equal).then_some(hunk));
        }
    }
    hunks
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

#[cfg(test)]
#[test]
fn lists_that_are_compared_in_windows_still_give_small_hunks_that_lead_from_one_to_the_other() {
    let old: Vec<i32> = (0..20_000).collect();
    let changed = |&n: &i32| match n {
        7000..8500 => vec![],
        12_345 => (-900..0).collect(),
        _ if n % 10 == 0 => vec![n + 1_000_000],
        _ => vec![n],
    };
    let new: Vec<i32> = old.iter().flat_map(changed).collect();
    let (hunks, mut patched) = (differences(&old, &new, Instant::now()), old.clone());
    for [from, to] in hunks.iter().rev().cloned() {
        patched.splice(from, new[to].iter().copied());
    }
    assert_eq!(patched, new);
    assert!(hunks.iter().filter(|[from, to]| from.len() == 1 && to.len() == 1).count() > 600);
}
