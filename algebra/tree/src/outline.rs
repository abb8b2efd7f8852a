//! Links between pages by least depth, so that a subtree of any size is skipped in a few hops.

use ecow::EcoVec;

use crate::Page;

#[derive(Clone, Copy)]
struct Link {
    depth: u32,
    /// The nearest later page with a shallower node, or the number of pages.
    after: u32,
    /// The nearest earlier page with a shallower node. The first page holds the root.
    before: u32,
    /// The number of nodes in earlier pages.
    rank: u32,
}

/// Empty for a document of one page.
#[derive(Clone)]
pub(crate) struct Outline(EcoVec<Link>);

impl Outline {
    #[inline]
    pub fn new(pages: &[Page]) -> Self {
        if pages.len() < 2 {
            return Self(EcoVec::new());
        }
        let mut rank = 0;
        let link = |page: &Page| {
            let link = Link { depth: page.least_depth(), after: pages.len() as u32, before: 0, rank };
            rank += page.rows() as u32;
            link
        };
        let mut links: Vec<_> = pages.iter().map(link).collect();
        for number in 1..pages.len() {
            links[number].before = last_reaching(&links, number - 1, links[number].depth - 1) as u32;
        }
        for number in (1..pages.len()).rev() {
            links[number].after = first_reaching(&links, number + 1, links[number].depth - 1) as u32;
        }
        Self(links[..].into())
    }

    /// The number of nodes before a page.
    pub fn rank(&self, number: usize) -> usize {
        self.0.get(number).map_or(0, |link| link.rank as usize)
    }

    /// The last page with at most `rank` nodes before it.
    pub fn page_at_rank(&self, rank: u64) -> usize {
        self.0.partition_point(|link| u64::from(link.rank) <= rank).saturating_sub(1)
    }

    /// The first page from `number` on with a node no deeper than `depth`, or the number of pages.
    pub fn first_reaching(&self, number: usize, depth: u32) -> usize {
        first_reaching(&self.0, number, depth)
    }

    /// The last page up to `number` with a node no deeper than `depth`.
    pub fn last_reaching(&self, number: usize, depth: u32) -> usize {
        last_reaching(&self.0, number, depth)
    }
}

fn first_reaching(links: &[Link], mut number: usize, depth: u32) -> usize {
    while let Some(link) = links.get(number).filter(|link| link.depth > depth) {
        number = link.after as usize;
    }
    number
}

fn last_reaching(links: &[Link], mut number: usize, depth: u32) -> usize {
    while links[number].depth > depth {
        number = links[number].before as usize;
    }
    number
}
