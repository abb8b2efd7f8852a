//! Scans of a range of positions, which visit only the pages that hold what they look for.

use std::ops::Range;
use std::sync::Arc;

use crate::index::{FEW_PAGES, Postings};
use crate::node_test::FEW_ROWS;
use crate::page::NO_TAG;
use crate::{Document, Kind, NodeId, Page, Test};

/// How much of the text of each match is fetched ahead.
const MATCH_TEXT: usize = 128;

/// The nodes in a range of positions that pass a test. See [`Document::descendants`].
#[derive(Clone)]
pub struct Scan<'a> {
    doc: &'a Document,
    test: &'a Test,
    kinds: u8,
    /// What is left after the current page.
    rest: Range<NodeId>,
    page: &'a Page,
    number: usize,
    rows: Range<usize>,
    /// The only tag of the current page that passes, when that is known.
    only: Option<u8>,
    /// Once a page has proved to lack a match: the pages that hold one, and which of them is next.
    postings: Option<(Arc<Postings>, usize)>,
}

impl<'a> Scan<'a> {
    #[inline]
    pub(crate) fn new(doc: &'a Document, rest: Range<NodeId>, test: &'a Test, kinds: u8) -> Self {
        Self {
            doc,
            test,
            kinds,
            rest,
            page: &doc.pages()[0],
            number: 0,
            rows: 0..0,
            only: None,
            postings: None,
        }
    }

    /// Passes over the nodes before a position, which is after the latest match.
    #[inline]
    pub fn skip_to(&mut self, position: NodeId) {
        if position.page() == self.number {
            self.rows.start = position.row().min(self.rows.end);
        } else {
            (self.rows, self.rest.start, self.postings) = (0..0, position, None);
        }
    }

    /// Moves `rest` to the next page worth a visit, and has a later one fetched meanwhile.
    fn skip_ahead(&mut self) -> Option<()> {
        let mut later = self.rest.start.page() + 2;
        if let Some((postings, next)) = &mut self.postings {
            self.rest.start = NodeId::at(*postings.pages.get(*next)? as usize, 0);
            later = postings.pages.get(*next + 2).map_or(usize::MAX, |&page| page as usize);
            *next += 1;
        }
        // A scan that starts inside a page often ends there.
        if later < self.rest.end.page() && self.rest.start.row() == 0 {
            self.doc.pages()[later].prefetch();
        }
        Some(())
    }

    fn whole_pages(&self) -> Range<usize> {
        self.rest.start.page()..self.rest.end.page()
    }

    fn turn_page(&mut self) -> Option<()> {
        self.skip_ahead()?;
        (self.number, self.page, self.rows) = self.doc.spans(self.rest.clone()).next()?;
        self.rest.start = NodeId::at(self.number + 1, 0);
        self.only = None;
        if !self.page.holds(self.kinds & self.test.kinds) {
            self.rows = 0..0;
        } else if self.rows.len() > FEW_ROWS {
            match self.test.candidate(self.kinds, self.page) {
                Some(tag) if tag == NO_TAG || !self.test.accepts_name(self.page, tag) => self.rows = 0..0,
                // A page of many names is worth a search of its table, as it may lack this one.
                None if self.rows.len() == self.page.rows()
                    && self.test.tags(self.kinds, self.page).next().is_none() =>
                {
                    self.rows = 0..0;
                }
                only => self.only = only,
            }
        }
        Some(())
    }

    /// Counts what is left of the current page.
    fn count_rows(&self) -> usize {
        let (page, tags) = (self.page, &self.page.tags()[self.rows.clone()]);
        match self.only {
            _ if tags.len() == page.rows() => {
                self.test.tags(self.kinds, page).map(|tag| page.count(tag)).sum()
            }
            Some(tag) => memchr::memchr_iter(tag, tags).count(),
            None => tags.iter().filter(|&&tag| self.test.accepts(self.kinds, page, tag)).count(),
        }
    }
}

impl Iterator for Scan<'_> {
    type Item = NodeId;

    #[inline]
    fn next(&mut self) -> Option<NodeId> {
        loop {
            let (page, mut rows) = (self.page, self.rows.clone());
            let found = match self.only {
                Some(tag) => page.first_tagged(rows, tag),
                None => rows.find(|&row| self.test.accepts(self.kinds, page, page.tag(row))),
            };
            if let Some(row) = found {
                self.rows.start = row + 1;
                return Some(NodeId::at(self.number, row));
            }
            self.rows = 0..0;
            self.turn_page()?;
            if let Some(tag) = self.only.filter(|_| {
                self.rows.len() == self.page.rows() && self.kinds & self.test.kinds & Kind::CHILDREN != 0
            }) {
                self.page.prefetch_text(tag, MATCH_TEXT);
            }
            if self.rows.is_empty() && self.postings.is_none() && self.whole_pages().len() >= FEW_PAGES {
                let postings = self.doc.postings(self.test, self.kinds);
                let next = postings.first_from(self.rest.start.page());
                self.postings = Some((postings, next));
            }
        }
    }

    /// Whole pages are passed by their tables.
    fn nth(&mut self, mut n: usize) -> Option<NodeId> {
        while let Some(later) = n.checked_sub(self.count_rows()).filter(|_| n > 0) {
            (n, self.rows) = (later, 0..0);
            self.turn_page()?;
        }
        (0..n).try_for_each(|_| self.next().map(drop))?;
        self.next()
    }

    /// Whole pages are counted from their tables, and long runs of them from the document's postings.
    fn count(mut self) -> usize {
        self.postings = None;
        let mut count = self.count_rows();
        while self.turn_page().is_some() {
            count += self.count_rows();
            if self.whole_pages().len() >= FEW_PAGES {
                count += self.doc.postings(self.test, self.kinds).count(self.whole_pages());
                self.rest.start = NodeId::at(self.rest.end.page(), 0);
            }
        }
        count
    }
}
