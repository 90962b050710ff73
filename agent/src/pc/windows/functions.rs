//! The functions that have been launched before. It may forget one, and never invents one.

use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

use crate::os::memory;
use crate::tables::hash_of;

const SLOTS: usize = 1 << 15;
const WAYS: usize = 8;

/// A function in one context. A `CUkernel` has one handle for all of them.
#[derive(Clone, Copy)]
pub struct Key(u64);

impl Key {
    pub fn of(context: usize, function: usize) -> Self {
        Self((context as u64).rotate_left(32) ^ function as u64)
    }
}

pub struct Functions(&'static [AtomicU64]);

impl Functions {
    pub fn new() -> Option<Self> {
        memory::zeroed(SLOTS + WAYS).map(Self)
    }

    pub fn contains(&self, key: Key) -> bool {
        self.places_of(key).any(|it| it.load(SeqCst) == key.0)
    }

    pub fn insert(&self, key: Key) {
        let empty = self.places_of(key).find(|it| it.load(SeqCst) == 0);
        let taken = || self.places_of(key).nth(crate::os::now_ns() as usize % WAYS);
        empty
            .or_else(taken)
            .inspect(|place| place.store(key.0, SeqCst));
    }

    /// For when code is unloaded, since the driver reuses its handles.
    pub fn clear(&self) {
        let taken = self.0.iter().filter(|it| it.load(SeqCst) != 0);
        taken.for_each(|place| place.store(0, SeqCst));
    }

    fn places_of(&self, key: Key) -> impl Iterator<Item = &AtomicU64> {
        let first = hash_of(key.0) as usize % SLOTS;
        self.0.iter().skip(first).take(WAYS)
    }
}
