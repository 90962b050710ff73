//! One thread's open push/pop ranges. NVTX gives each domain its own stack; we keep them in one,
//! in the order of pushing, so a pop may take a range from the middle.

use crate::tables::domains::DomainId;
use crate::tables::paths::{PathId, Step};

/// Deeper ranges are counted, so that their pops match, and otherwise ignored.
pub const MAX_DEPTH: usize = 128;

#[derive(Default)]
pub struct RangeStack {
    open: Vec<OpenRange>,
    /// That of the innermost range, where a launch finds it without following a pointer.
    path: PathId,
    /// By domain, the pushes past the limit that are still open.
    too_deep: Vec<(DomainId, u32)>,
    pushes: u64,
}

struct OpenRange {
    step: Step,
    path: PathId,
    level_in_domain: u32,
    graph_epoch: u32,
    /// Names the range in the timeline, if it is there.
    key: Option<u64>,
}

#[derive(Debug, PartialEq, Eq)]
pub struct Popped {
    pub level: u32,
    pub key: Option<u64>,
}

impl RangeStack {
    #[inline]
    pub fn path(&self) -> PathId {
        self.path
    }

    pub fn len(&self) -> usize {
        self.open.len()
    }

    /// A key that no earlier range of this thread had.
    #[inline]
    pub fn next_key(&mut self) -> u64 {
        self.pushes += 1;
        self.pushes
    }

    #[inline]
    pub fn is_full(&self) -> bool {
        self.open.len() >= MAX_DEPTH || !self.too_deep.is_empty()
    }

    /// Returns the range's level within its domain, from 0.
    #[inline]
    pub fn push(&mut self, step: Step, graph_epoch: u32, key: Option<u64>) -> u32 {
        let level_in_domain = self.levels_open(step.domain);
        self.path = self.path.child(step);
        self.open.push(OpenRange {
            step,
            path: self.path,
            level_in_domain,
            graph_epoch,
            key,
        });
        level_in_domain
    }

    #[cold]
    pub fn push_past_limit(&mut self, domain: DomainId) -> u32 {
        let level = self.levels_open(domain);
        match self.too_deep.iter_mut().find(|entry| entry.0 == domain) {
            Some((_, count)) => {
                *count = count.saturating_add(1);
                level.saturating_add(*count - 1)
            }
            None => {
                self.too_deep.push((domain, 1));
                level
            }
        }
    }

    /// `None` if the domain has no open range.
    #[inline]
    pub fn pop(&mut self, domain: DomainId) -> Option<Popped> {
        if let Some((_, count)) = self.too_deep.iter_mut().find(|entry| entry.0 == domain) {
            *count -= 1;
            let level = *count;
            self.too_deep.retain(|entry| entry.1 > 0);
            return Some(Popped {
                level: level.saturating_add(self.levels_open(domain)),
                key: None,
            });
        }
        let range = match self.open.pop_if(|range| range.step.domain == domain) {
            Some(range) => range,
            None => self.remove_from_middle(domain)?,
        };
        self.path = self.open.last().map_or(PathId::ROOT, |range| range.path);
        Some(Popped {
            level: range.level_in_domain,
            key: range.key,
        })
    }

    /// The open ranges that were pushed in `graph_epoch` or later.
    pub fn opened_since(&self, graph_epoch: u32) -> impl Iterator<Item = Step> {
        let is_recent =
            move |range: &&OpenRange| range.graph_epoch.wrapping_sub(graph_epoch) as i32 >= 0;
        self.open.iter().filter(is_recent).map(|range| range.step)
    }

    #[inline]
    fn levels_open(&self, domain: DomainId) -> u32 {
        let innermost = self.open.iter().rfind(|range| range.step.domain == domain);
        innermost.map_or(0, |range| range.level_in_domain + 1)
    }

    fn remove_from_middle(&mut self, domain: DomainId) -> Option<OpenRange> {
        let position = self
            .open
            .iter()
            .rposition(|range| range.step.domain == domain)?;
        let removed = self.open.remove(position);
        let mut path = PathId::ROOT;
        for range in &mut self.open {
            path = path.child(range.step);
            range.path = path;
        }
        Some(removed)
    }
}
