//! Statistics of the nodes of one name, by the names of their ancestors. Like an index, they are built
//! once they have been asked for, and kept with the version.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use foldhash::HashMap;

use crate::index::FEW_PAGES;
use crate::{Document, Kind, NodeId, Test};

/// Building them costs about as much as so many scans.
const REQUESTS: usize = 3;
/// Past this many paths, those to ancestors included, the document is too irregular for them.
const MAX_PATHS: usize = 1024;

/// Reads a node's text as a number.
pub type Parse = fn(&str) -> Option<f64>;

/// The nodes at one path of names from the root.
#[derive(Clone, Copy)]
pub struct PathStatistics {
    /// The first of them.
    pub sample: NodeId,
    /// How many they are.
    pub count: usize,
    /// The least and the greatest of their values, if each was read as a number.
    pub range: Option<(f64, f64)>,
}

#[derive(Default)]
pub(crate) struct Paths {
    requests: AtomicUsize,
    built: OnceLock<Option<Arc<[PathStatistics]>>>,
}

impl Document {
    /// The paths at which nodes pass a test, unless a scan is still the cheaper way to learn of them.
    /// They have ranges only with `parse`, which must always be the same.
    pub fn paths(&self, test: &Test, parse: Option<Parse>) -> Option<Arc<[PathStatistics]>> {
        if self.pages().len() < FEW_PAGES {
            return None;
        }
        let paths = self.indexes().paths.get(&(test.clone(), parse.is_some()), Arc::default);
        if paths.requests.fetch_add(1, Relaxed) < REQUESTS {
            return None;
        }
        paths.built.get_or_init(|| self.survey(test, parse)).clone()
    }

    fn survey(&self, test: &Test, parse: Option<Parse>) -> Option<Arc<[PathStatistics]>> {
        let mut numbers = HashMap::<(usize, Kind, &str, &str), usize>::default();
        let mut found: Vec<Option<PathStatistics>> = vec![None; MAX_PATHS];
        // The latest node and its ancestors by depth, each with the number of its path.
        let (mut line, mut climbed) = (Vec::<(NodeId, usize)>::new(), Vec::new());
        for id in self.scan(self.root()..self.limit(), test) {
            let is_new = |&id: &NodeId| line.get(self.depth(id) as usize).is_none_or(|known| known.0 != id);
            climbed.extend(std::iter::successors(Some(id), |&id| self.parent(id)).take_while(is_new));
            line.truncate(self.depth(id) as usize + 1 - climbed.len());
            for id in climbed.drain(..).rev() {
                let (above, name, next) =
                    (line.last().map_or(MAX_PATHS, |it| it.1), self.name_ref(id), numbers.len());
                let number = *numbers.entry((above, self.kind(id), name.uri(), name.local())).or_insert(next);
                line.push((id, Some(number).filter(|&number| number < MAX_PATHS)?));
            }
            let empty =
                PathStatistics { sample: id, count: 0, range: Some((f64::INFINITY, f64::NEG_INFINITY)) };
            let path = found[line.last()?.1].get_or_insert(empty);
            path.count += 1;
            path.range = path.range.and_then(|(least, greatest)| {
                let value = parse?(&self.string_value(id))?;
                Some((least.min(value), greatest.max(value)))
            });
        }
        Some(found.into_iter().flatten().collect())
    }
}
