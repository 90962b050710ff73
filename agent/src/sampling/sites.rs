//! Which launch sites are always traced. Sites share slots by hash: a collision costs precision,
//! and cannot bias.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU8, AtomicU32};

use crate::os::memory;
use crate::tables::hash_of;
use crate::tables::paths::PathId;

/// A site's first launches are all taken, so that a rare one is counted exactly.
const NEW_LAUNCHES: u8 = 8;
const HEAVY: u8 = u8::MAX;
/// Each such launch may open a window of its own, so they are rationed.
const FORCED_PER_SECOND: f64 = 200.0;
const MAX_FORCED_BURST: u32 = 1000;

/// A function or graph, under one range path.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default)]
pub struct Site(pub(super) u16);

impl Site {
    pub const BITS: u32 = 13;

    #[inline]
    pub fn of(api: u32, handle: usize, path: PathId) -> Self {
        Self((hash_of((api, handle, path)) % (1 << Self::BITS)) as u16)
    }
}

pub struct Sites {
    /// Launches so far, up to `NEW_LAUNCHES`, or `HEAVY`.
    states: &'static [AtomicU8],
    allowance: AtomicU32,
}

impl Sites {
    pub fn new() -> Option<Self> {
        Some(Self {
            states: memory::zeroed(1 << Site::BITS)?,
            allowance: AtomicU32::new(MAX_FORCED_BURST),
        })
    }

    /// Whether to take this launch for certain. Unless `rationed`, it is taken anyway.
    #[inline]
    pub fn demands(&self, site: Site, rationed: bool) -> bool {
        let Some(state) = self.states.get(usize::from(site.0)) else {
            return false;
        };
        let seen = state.load(Relaxed);
        if seen == NEW_LAUNCHES {
            return false;
        }
        if seen < NEW_LAUNCHES {
            state.store(seen + 1, Relaxed);
        }
        !rationed
            || self
                .allowance
                .fetch_update(Relaxed, Relaxed, |left| left.checked_sub(1))
                .is_ok()
    }

    pub fn set_heavy(&self, index: usize, heavy: bool) {
        match self.states.get(index) {
            Some(state) if heavy => state.store(HEAVY, Relaxed),
            Some(state) if state.load(Relaxed) == HEAVY => state.store(NEW_LAUNCHES, Relaxed),
            _ => {}
        }
    }

    pub fn refill(&self, seconds: f64) {
        let more = (seconds * FORCED_PER_SECOND) as u32;
        let _ = self.allowance.fetch_update(Relaxed, Relaxed, |left| {
            Some(left.saturating_add(more).min(MAX_FORCED_BURST))
        });
    }
}
