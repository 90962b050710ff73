//! Lets a change of tracing wait for the traced launches that are under way, and hold new ones back.

use std::sync::atomic::Ordering::{Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicU8, AtomicU32};

use crossbeam::utils::CachePadded;

/// Threads take turns at these, so that up to this many never write the same cache line.
const LANES: u8 = 32;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Phase {
    Untraced,
    Traced,
    Changing,
}

#[derive(Default)]
pub struct Gate {
    phase: AtomicU8,
    /// Traced launches that are between their two callbacks.
    lanes: [CachePadded<AtomicU32>; LANES as usize],
}

#[derive(Clone, Copy)]
pub struct Lane(u8);

impl Lane {
    pub fn next() -> Self {
        static THREADS: AtomicU8 = AtomicU8::new(0);
        Self(THREADS.fetch_add(1, Relaxed))
    }
}

impl Gate {
    #[inline]
    pub fn is(&self, phase: Phase) -> bool {
        self.phase.load(SeqCst) == phase as u8
    }

    pub fn set(&self, phase: Phase) {
        self.phase.store(phase as u8, SeqCst);
    }

    /// Returns whether the launch is traced. If so, [`Self::leave`] follows.
    #[inline]
    pub fn enter(&self, lane: Lane) -> bool {
        let Some(launches) = self.lane(lane).filter(|_| self.is(Phase::Traced)) else {
            return false;
        };
        // Either a change sees this count, or we see its phase.
        launches.fetch_add(1, SeqCst);
        let is_traced = self.is(Phase::Traced);
        if !is_traced {
            self.leave(lane);
        }
        is_traced
    }

    #[inline]
    pub fn leave(&self, lane: Lane) {
        if let Some(launches) = self.lane(lane) {
            launches.fetch_sub(1, Release);
        }
    }

    /// Holds new launches back. Returns whether those under way ended before `give_up` said so.
    pub fn close(&self, give_up: impl Fn() -> bool) -> bool {
        self.set(Phase::Changing);
        while self.lanes.iter().any(|launches| launches.load(SeqCst) > 0) {
            if give_up() {
                return false;
            }
            std::thread::yield_now();
        }
        true
    }

    #[inline]
    fn lane(&self, lane: Lane) -> Option<&AtomicU32> {
        self.lanes.get(usize::from(lane.0 % LANES)).map(|it| &**it)
    }
}
