//! Counts of the captures that gave less than a whole stack.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

pub struct Shortfall {
    name: &'static str,
    count: AtomicU64,
}

pub static OVERFLOWED: Shortfall = Shortfall::new("stacks_overflowed");
pub static CUT: Shortfall = Shortfall::new("stacks_cut");
pub static INCOMPLETE: Shortfall = Shortfall::new("stacks_incomplete");
pub static MISSED: Shortfall = Shortfall::new("stacks_missed");

impl Shortfall {
    const fn new(name: &'static str) -> Self {
        let count = AtomicU64::new(0);
        Self { name, count }
    }

    pub fn count(&self) {
        self.count.fetch_add(1, Relaxed);
    }
}

/// Captures that fell short since the last call, by name. Zero counts are left out.
pub fn take_anomalies() -> Vec<(&'static str, u64)> {
    [&OVERFLOWED, &CUT, &INCOMPLETE, &MISSED]
        .into_iter()
        .map(|shortfall| (shortfall.name, shortfall.count.swap(0, Relaxed)))
        .filter(|&(_, count)| count > 0)
        .collect()
}
