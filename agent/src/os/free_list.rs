//! Hands out the numbers of a pool's blocks, so that few of them take memory.
//!
//! A block costs memory from its first use. Without trimming, a pool would stay for weeks at the size
//! of its worst second.

use std::sync::atomic::Ordering::{Relaxed, SeqCst};

use super::shared::{ArrayQueue, AtomicU32};

pub struct FreeList {
    blocks: u32,
    /// Free blocks that have memory. Both queues have room for every block.
    warm: ArrayQueue<u32>,
    trimmed: ArrayQueue<u32>,
    ever_used: AtomicU32,
    in_use: AtomicU32,
    /// The most in use at once since the last trim.
    peak: AtomicU32,
}

pub struct Taken {
    /// From 0.
    pub block: u32,
    /// With this one.
    pub in_use: u32,
}

impl FreeList {
    pub fn new(blocks: u32) -> Self {
        Self {
            blocks,
            warm: ArrayQueue::new(blocks as usize),
            trimmed: ArrayQueue::new(blocks as usize),
            ever_used: AtomicU32::new(0),
            in_use: AtomicU32::new(0),
            peak: AtomicU32::new(0),
        }
    }

    pub fn take(&self) -> Option<Taken> {
        let grow = |used| (used < self.blocks).then_some(used + 1);
        let untouched = || self.ever_used.fetch_update(SeqCst, SeqCst, grow).ok();
        let used_before = self.warm.pop().or_else(|| self.trimmed.pop());
        let block = used_before.or_else(untouched)?;
        let in_use = self.in_use.fetch_add(1, Relaxed) + 1;
        self.peak.fetch_max(in_use, Relaxed);
        Some(Taken { block, in_use })
    }

    pub fn give_back(&self, block: u32) {
        self.in_use.fetch_sub(1, Relaxed);
        let _ = self.warm.push(block);
    }

    pub fn in_use(&self) -> u32 {
        self.in_use.load(Relaxed)
    }

    /// No block from this number on has ever been taken.
    pub fn ever_used(&self) -> u32 {
        self.ever_used.load(SeqCst)
    }

    /// Calls `release` on as many free blocks as were not needed since the last call.
    pub fn trim(&self, mut release: impl FnMut(u32)) {
        let in_use = self.in_use();
        let needed = self.peak.swap(in_use, Relaxed).saturating_sub(in_use);
        let unneeded = self.warm.len().saturating_sub(needed as usize);
        for block in std::iter::from_fn(|| self.warm.pop()).take(unneeded) {
            release(block);
            let _ = self.trimmed.push(block);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn blocks_are_trimmed_one_period_after_a_burst_and_used_last() {
        loom::model(|| {
            let list = FreeList::new(4);
            let take = |count| {
                (0..count)
                    .map(|_| list.take().unwrap().block)
                    .collect::<Vec<_>>()
            };
            let burst = |count| {
                take(count)
                    .into_iter()
                    .for_each(|block| list.give_back(block))
            };
            let trim = || {
                let mut released = Vec::new();
                list.trim(|block| released.push(block));
                released
            };
            burst(3);
            assert_eq!(trim(), []);
            burst(1);
            assert_eq!(trim(), [1, 2]);
            assert_eq!(take(4), [0, 1, 2, 3]);
            assert!(list.take().is_none());
        });
    }
}
