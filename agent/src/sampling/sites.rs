//! Which launch sites are new or heavy. Sites share slots by hash: a collision costs precision, and
//! cannot bias.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU8, AtomicU32, AtomicU64};

use crate::os::memory;
use crate::tables::hash_of;
use crate::tables::paths::PathId;

/// A site's launches are all taken until the worker knows it, or until this many.
const MAX_NEW_LAUNCHES: u8 = 230;
const ORDINARY: u8 = MAX_NEW_LAUNCHES + 1;
/// The state of a heavy site is this plus its level.
const HEAVY: u8 = ORDINARY + 1;
/// Each launch of a new site may open a window of its own, so they are rationed.
const MAX_ALLOWANCE: u32 = 1000;

/// A function or graph, under one range path.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default)]
pub struct Site(pub(super) u16);

impl Site {
    pub const BITS: u32 = 13;

    #[inline]
    pub fn of(api: u16, handle: usize, path: PathId) -> Self {
        Self((hash_of((api, handle, path)) % (1 << Self::BITS)) as u16)
    }
}

pub enum Standing {
    New,
    /// Of this site's launches one in 2^level is wanted, and this one is number `turn`.
    Heavy {
        level: u8,
        turn: u32,
    },
    Ordinary,
}

/// A site's launches that were left to the windows, and the weight of those that were drawn.
#[derive(Default, Clone, Copy)]
pub struct Tally {
    pub launches: u32,
    pub weight: u32,
}

pub struct Sites {
    /// Launches taken so far, or `ORDINARY`, or `HEAVY` and above.
    states: &'static [AtomicU8],
    turns: &'static [AtomicU32],
    /// The two halves of a [`Tally`].
    tallies: &'static [AtomicU64],
    allowance: AtomicU32,
}

impl Sites {
    pub fn new() -> Option<Self> {
        Some(Self {
            states: memory::zeroed(1 << Site::BITS)?,
            turns: memory::zeroed(1 << Site::BITS)?,
            tallies: memory::zeroed(1 << Site::BITS)?,
            allowance: AtomicU32::new(MAX_ALLOWANCE),
        })
    }

    #[inline]
    pub fn is_ordinary(&self, site: Site) -> bool {
        let state = self.states.get(usize::from(site.0));
        state.is_some_and(|state| state.load(Relaxed) == ORDINARY)
    }

    /// Unless `rationed`, the launch is taken anyway.
    #[inline]
    pub fn note_launch(&self, site: Site, rationed: bool) -> Standing {
        let index = usize::from(site.0);
        let (Some(state), Some(turns)) = (self.states.get(index), self.turns.get(index)) else {
            return Standing::Ordinary;
        };
        match state.load(Relaxed) {
            taken @ ..MAX_NEW_LAUNCHES if !rationed || self.spend() => {
                let _ = state.compare_exchange(taken, taken + 1, Relaxed, Relaxed);
                Standing::New
            }
            heavy @ HEAVY.. => Standing::Heavy {
                level: heavy - HEAVY,
                turn: turns.fetch_add(1, Relaxed),
            },
            _ => Standing::Ordinary,
        }
    }

    /// Counts a launch that was left to the windows. Its `weight` is 0 unless it was drawn.
    #[inline]
    pub fn tally(&self, site: Site, weight: u32) {
        if let Some(tally) = self.tallies.get(usize::from(site.0)) {
            tally.fetch_add(u64::from(weight) << u32::BITS | 1, Relaxed);
        }
    }

    /// What has been counted since the last call.
    pub fn take_tally(&self, index: usize) -> Tally {
        let counted = self.tallies.get(index).filter(|it| it.load(Relaxed) != 0);
        let bits = counted.map_or(0, |tally| tally.swap(0, Relaxed));
        Tally {
            launches: bits as u32,
            weight: (bits >> u32::BITS) as u32,
        }
    }

    /// `level` is `None` unless the site is heavy.
    pub fn make_known(&self, index: usize, level: Option<u8>) {
        self.set_state(index, level.map_or(ORDINARY, |level| HEAVY + level));
    }

    pub fn make_new(&self, index: usize) {
        self.set_state(index, 0);
    }

    /// Counts the site's launches while it is heavy.
    pub fn turns(&self, index: usize) -> u32 {
        self.turns.get(index).map_or(0, |turns| turns.load(Relaxed))
    }

    pub fn allow(&self, new_launches: u32) {
        let _ = self.allowance.fetch_update(Relaxed, Relaxed, |left| {
            Some(left.saturating_add(new_launches).min(MAX_ALLOWANCE))
        });
    }

    fn set_state(&self, index: usize, new: u8) {
        // Launching threads read these, so a needless write would cost them a cache miss.
        if let Some(state) = self.states.get(index).filter(|it| it.load(Relaxed) != new) {
            state.store(new, Relaxed);
        }
    }

    fn spend(&self) -> bool {
        self.allowance
            .fetch_update(Relaxed, Relaxed, |left| left.checked_sub(1))
            .is_ok()
    }
}
