//! The open start/end ranges of the process. They may overlap freely, so a launch is given one:
//! the one that began last.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering::Relaxed};

use crate::anomaly;
use crate::os::Lock;
use crate::tables::paths::PathId;

/// Past this many the oldest is forgotten, since it has most likely leaked.
pub const MAX_OPEN_SPANS: usize = 16_384;

/// It outlives a fork, so that an id from before one matches nothing after it.
static LAST_ID: AtomicU64 = AtomicU64::new(0);

#[derive(Default)]
pub struct OpenSpans {
    /// By rising id.
    open: Lock<VecDeque<(u64, PathId)>>,
    latest: AtomicU32,
}

impl OpenSpans {
    #[inline]
    pub fn latest(&self) -> PathId {
        PathId(self.latest.load(Relaxed))
    }

    pub fn open(&self, path: PathId) -> u64 {
        let mut open = self.open.lock();
        if open.len() >= MAX_OPEN_SPANS {
            open.pop_front();
            anomaly::TOO_MANY_SPANS.count();
        }
        let id = LAST_ID.fetch_add(1, Relaxed) + 1;
        open.push_back((id, path));
        self.latest.store(path.0, Relaxed);
        id
    }

    /// Returns whether it was open.
    pub fn close(&self, id: u64) -> bool {
        let mut open = self.open.lock();
        let Ok(position) = open.binary_search_by_key(&id, |&(id, _)| id) else {
            return false;
        };
        open.remove(position);
        self.latest
            .store(open.back().map_or(0, |(_, path)| path.0), Relaxed);
        true
    }
}
