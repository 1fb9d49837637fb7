//! Allocates KV pages and finds cached prefixes. Pages form a tree, in which the path to a page spells the prefix that
//! the page continues. A page that no sequence holds stays in the tree, reusable, until its memory is needed.

use std::collections::BTreeMap;

use crate::engine::batch::{PAGE, PageId};

#[derive(Default)]
struct Page {
    parent: Option<PageId>,
    children: Vec<PageId>,
    /// The page's tokens, including those that the step being planned will compute.
    tokens: Vec<u32>,
    holders: usize,
    /// The page's key in [`PrefixTree::idle`], while it has no holders.
    released_at: u64,
}

/// The longest stored prefix of some tokens.
pub struct Match {
    pub whole_pages: Vec<PageId>,
    /// A page whose first few slots continue the prefix, and how many do.
    pub partial: Option<(PageId, usize)>,
}

pub struct PrefixTree {
    capacity: usize,
    pages: Vec<Page>,
    roots: Vec<PageId>,
    /// The pages without holders, longest idle first. Holders of a page hold its ancestors and release them after it,
    /// so the first entry is always a leaf.
    idle: BTreeMap<u64, PageId>,
    clock: u64,
}

impl PrefixTree {
    pub fn new(capacity: usize) -> Self {
        Self { capacity, pages: Vec::new(), roots: Vec::new(), idle: BTreeMap::new(), clock: 0 }
    }

    /// The number of pages that `allocate` can still hand out.
    pub fn available(&self) -> usize {
        self.capacity - self.pages.len() + self.idle.len()
    }

    pub fn is_idle(&self, page: PageId) -> bool {
        self.pages[page].holders == 0
    }

    pub fn longest_match(&self, tokens: &[u32]) -> Match {
        let mut whole_pages = Vec::new();
        let mut candidates = &self.roots;
        for wanted in tokens.chunks(PAGE) {
            let common = |page: PageId| self.pages[page].tokens.iter().zip(wanted).take_while(|(a, b)| a == b).count();
            // Of equal pages the oldest wins, so that later sequences all extend the same branch.
            match candidates.iter().rev().map(|page| (*page, common(*page))).max_by_key(|(_, slots)| *slots) {
                Some((page, PAGE)) => {
                    whole_pages.push(page);
                    candidates = &self.pages[page].children;
                }
                best => return Match { whole_pages, partial: best.filter(|(_, slots)| *slots > 0) },
            }
        }
        Match { whole_pages, partial: None }
    }

    pub fn hold(&mut self, page: PageId) {
        let page = &mut self.pages[page];
        if page.holders == 0 {
            self.idle.remove(&page.released_at);
        }
        page.holders += 1;
    }

    /// Gives up one hold on each page of `path`, which runs from the root towards a leaf.
    pub fn release(&mut self, path: &[PageId]) {
        for &id in path.iter().rev() {
            let page = &mut self.pages[id];
            page.holders -= 1;
            if page.holders == 0 {
                self.clock += 1;
                page.released_at = self.clock;
                self.idle.insert(self.clock, id);
            }
        }
    }

    /// Returns an empty page under `parent`, held by the caller, and evicts the longest idle page if it must. It
    /// requires `available() > 0`.
    pub fn allocate(&mut self, parent: Option<PageId>) -> PageId {
        let id = if self.pages.len() < self.capacity {
            self.pages.push(Page::default());
            self.pages.len() - 1
        } else {
            let (_, id) = self.idle.pop_first().expect("the scheduler checks that a page is available");
            assert!(self.pages[id].children.is_empty(), "only leaves are evicted");
            self.children_of(self.pages[id].parent).retain(|child| *child != id);
            id
        };
        self.pages[id] = Page { parent, holders: 1, ..Page::default() };
        self.children_of(parent).push(id);
        id
    }

    pub fn append(&mut self, page: PageId, tokens: &[u32]) {
        self.pages[page].tokens.extend_from_slice(tokens);
    }

    fn children_of(&mut self, parent: Option<PageId>) -> &mut Vec<PageId> {
        match parent {
            Some(parent) => &mut self.pages[parent].children,
            None => &mut self.roots,
        }
    }
}
