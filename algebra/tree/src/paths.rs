//! Statistics of the nodes of one name, by the names of their ancestors. Like an index, they are built
//! once they have been asked for, and kept with the version.

use std::mem::discriminant;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use foldhash::HashMap;

use crate::index::FEW_PAGES;
use crate::{Document, Kind, NodeId, Test};

/// Building them costs about as much as so many scans.
const REQUESTS: usize = 3;
/// Past this many paths, those to ancestors included, the document is too irregular for them.
const MAX_PATHS: usize = 1024;

/// A path with more distinct values than this, or a longer one, has no list of them.
const MAX_VALUES: usize = 256;

/// What is to be known of the values at each path.
#[derive(Clone, Copy)]
pub enum Detail {
    None,
    /// With the way to read one as a number, which must always be the same.
    Range(fn(&str) -> Option<f64>),
    Distinct,
}

/// The nodes at one path of names from the root.
#[derive(Clone)]
pub struct PathStatistics {
    /// The first of them.
    pub sample: NodeId,
    /// How many they are.
    pub count: usize,
    /// The least and the greatest of their values, if each is a number.
    pub range: Option<(f64, f64)>,
    /// The first with each value, if the values are few and short.
    pub distinct: Option<HashMap<Box<str>, NodeId>>,
}

impl PathStatistics {
    fn new(sample: NodeId, detail: Detail) -> Self {
        let range = matches!(detail, Detail::Range(_)).then_some((f64::INFINITY, f64::NEG_INFINITY));
        Self { sample, count: 0, range, distinct: matches!(detail, Detail::Distinct).then(HashMap::default) }
    }

    fn add(&mut self, doc: &Document, id: NodeId, detail: Detail) {
        self.count += 1;
        if let (Detail::Range(parse), Some((least, greatest))) = (detail, self.range) {
            self.range = parse(&doc.string_value(id)).map(|value| (least.min(value), greatest.max(value)));
        } else if let Some(distinct) = &mut self.distinct
            && let value = doc.string_value(id)
            && !distinct.contains_key(&*value)
        {
            match distinct.len() < MAX_VALUES && value.len() <= MAX_VALUES {
                true => _ = distinct.insert(value.into(), id),
                false => self.distinct = None,
            }
        }
    }
}

#[derive(Default)]
pub(crate) struct Paths {
    requests: AtomicUsize,
    built: OnceLock<Option<Arc<[PathStatistics]>>>,
}

impl Document {
    /// The paths at which nodes pass a test, unless a scan is still the cheaper way to learn of them.
    pub fn paths(&self, test: &Test, detail: Detail) -> Option<Arc<[PathStatistics]>> {
        if self.pages().len() < FEW_PAGES {
            return None;
        }
        let paths = self.indexes().paths.get(&(test.clone(), discriminant(&detail)), Arc::default);
        if paths.requests.fetch_add(1, Relaxed) < REQUESTS {
            return None;
        }
        paths.built.get_or_init(|| self.survey(test, detail)).clone()
    }

    fn survey(&self, test: &Test, detail: Detail) -> Option<Arc<[PathStatistics]>> {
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
            found[line.last()?.1]
                .get_or_insert_with(|| PathStatistics::new(id, detail))
                .add(self, id, detail);
        }
        Some(found.into_iter().flatten().collect())
    }
}
