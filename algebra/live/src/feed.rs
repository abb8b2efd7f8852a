//! The part of a query that runs where the documents are.

use std::hash::Hash;

use axml_tree::{Document, NodeId};
use axml_xdm::{Error, Item, Result, Sequence, Str};
use axml_xquery::Inputs;
use foldhash::{HashMap, HashSet};
use serde::{Deserialize, Serialize};

use crate::calls::{Outline, Tracer, has_calls, open_families};
use crate::index::{Index, Records};
use crate::program::{Program, Text};
use crate::{Bag, Difference, refusal};

/// The argument of a `doc` or a `collection`, as written.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Origin {
    /// A name or a glob.
    pub uri: Str,
    /// It is a collection.
    pub glob: bool,
}

/// Rows that each depend on one record's subtree and on nothing else.
///
/// Unless it is `raw`, a feed takes the results that are stored in a call for children of the call's
/// parent, and takes a lazy call for nothing.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Feed {
    pub(crate) records: Records,
    pub(crate) from_records: Text,
    pub(crate) from_documents: Text,
    /// It gives some of its records, and each row also says where that is stored.
    pub(crate) is_traced: bool,
}

impl Feed {
    /// The rows of whole documents.
    pub fn start(&self, inputs: &Inputs, documents: Vec<Document>, raw: bool) -> Result<Bag> {
        let mut rows = Bag::default();
        if self.is_traced || !raw && documents.iter().any(has_calls) {
            let running = self.compile(inputs)?;
            for doc in &documents {
                running.add(doc, self.records.all(doc, raw), 1, &mut rows)?;
            }
        } else {
            let roots = documents.into_iter().map(|document| Item::from(document.into_root())).collect();
            self.from_documents.compile()?.run(inputs, vec![roots], 1, &mut rows)?;
        }
        Ok(rows)
    }

    fn compile(&self, inputs: &Inputs) -> Result<Running> {
        Ok(Running {
            program: self.from_records.compile()?,
            inputs: inputs.clone(),
            is_traced: self.is_traced,
        })
    }
}

struct Running {
    program: Program,
    inputs: Inputs,
    is_traced: bool,
}

pub(crate) fn nodes(doc: &Document, ids: Vec<NodeId>) -> Sequence {
    ids.into_iter().map(|id| Item::from(doc.node(id))).collect()
}

impl Running {
    /// Adds the rows of some records `count` times: -1 for those that went, and 1 for those that came.
    fn add(&self, doc: &Document, records: Vec<NodeId>, count: i64, rows: &mut Bag) -> Result<()> {
        if !self.is_traced {
            return self.program.run(&self.inputs, vec![nodes(doc, records)], count, rows);
        }
        let tracer = Tracer::new(doc);
        for item in self.program.evaluate(&self.inputs, vec![nodes(doc, records)])? {
            rows.add(tracer.row(&item)?, count);
        }
        Ok(())
    }
}

/// Two versions of a document, either of which may be absent.
pub struct Versions {
    trees: [Option<Document>; 2],
    difference: Difference,
}

impl Versions {
    /// Finds what they do not share.
    pub fn new(old: Option<Document>, new: Option<Document>) -> Self {
        Self { difference: Difference::between(old.as_ref(), new.as_ref()), trees: [old, new] }
    }

    /// Each version that there is, with what it alone has, and the sign of that.
    fn sides(&self) -> impl Iterator<Item = (&Document, &[std::ops::Range<NodeId>], i64)> {
        let ([old, new], Difference { removed, inserted }) = (&self.trees, &self.difference);
        let sides = [(old, removed, -1), (new, inserted, 1)].into_iter();
        sides.filter_map(|(tree, runs, sign)| Some((tree.as_ref()?, &runs[..], sign)))
    }

    fn have_the_same_families(&self) -> bool {
        let sides: Vec<_> = self.sides().map(|(doc, runs, _)| open_families(doc, runs)).collect();
        sides.first() == sides.last()
    }

    fn have_the_same_calls(&self) -> bool {
        let outline = |tree: &Option<Document>| {
            tree.as_ref().filter(|tree| has_calls(tree)).map(|tree| Outline::of(tree, "")).transpose()
        };
        matches!(self.trees.each_ref().map(outline), [Ok(old), Ok(new)] if old == new)
    }
}

/// The feeds that stand on some documents, each under a key.
pub struct Standing<K> {
    raw: bool,
    index: Index<K>,
    running: HashMap<K, Running>,
    traced: HashSet<K>,
}

impl<K: Copy + Eq + Hash> Standing<K> {
    /// With `raw`, calls are elements like any other.
    pub fn new(raw: bool) -> Self {
        Self { raw, index: Index::default(), running: HashMap::default(), traced: HashSet::default() }
    }

    /// Adds a feed.
    pub fn insert(&mut self, key: K, feed: &Feed, inputs: &Inputs) -> Result<()> {
        self.running.insert(key, feed.compile(inputs)?);
        self.index.insert(key, feed.records.clone());
        self.traced.extend(feed.is_traced.then_some(key));
        Ok(())
    }

    /// Takes a feed out.
    pub fn remove(&mut self, key: K) {
        self.index.remove(key);
        self.running.remove(&key);
        self.traced.remove(&key);
    }

    /// The keys of its feeds.
    pub fn keys(&self) -> impl ExactSizeIterator<Item = K> {
        self.running.keys().copied()
    }

    /// How the rows differ between two versions, for those feeds alone that the difference concerns.
    /// A feed with an error cannot go on.
    pub fn changes(&self, versions: &Versions) -> HashMap<K, Result<Bag>> {
        let stop = |key: K| (key, Err::<Bag, Error>(refusal("the calls of a document have changed")));
        if !self.raw && !versions.have_the_same_calls() {
            return self.keys().map(stop).collect();
        }
        let mut changes = HashMap::default();
        if !self.traced.is_empty() && !versions.have_the_same_families() {
            changes.extend(self.traced.iter().copied().map(stop));
        }
        for (doc, runs, sign) in versions.sides() {
            for (key, records) in self.index.changed(doc, runs, self.raw) {
                let change = changes.entry(key).or_insert_with(|| Ok(Bag::default()));
                if let Ok(rows) = change
                    && let Err(error) = self.running[&key].add(doc, records, sign, rows)
                {
                    *change = Err(error);
                }
            }
        }
        changes
    }
}
