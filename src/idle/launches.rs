//! The latest launches, each with the time that its thread had spent blocked just before.

use std::collections::VecDeque;

use rustc_hash::FxHashMap;

use crate::model::{ApiKind, Call, ProcessId};

/// Launches are forgotten a batch at a time. The batches hold enough for the two windows of
/// operations that can be waiting, and for a second of the fastest program besides.
const BATCH: usize = 120_000;
const MAX_BATCHES: usize = 8;
const MAX_THREADS: usize = 1 << 16;

#[derive(Clone, Copy)]
pub struct Launch {
    key: Key,
    pub thread: u32,
    pub end_ns: u64,
    /// Since the thread's launch before, and for a copy in the call itself.
    pub waits: Waits,
}

#[derive(Default, Clone, Copy)]
pub struct Waits {
    pub synchronization_ns: u64,
    pub copy_ns: u64,
}

/// A process and a correlation id.
type Key = (ProcessId, u32);

#[derive(Default)]
struct Thread {
    /// When its latest call returned.
    free_ns: u64,
    last_launch: Option<u32>,
    waits: Waits,
}

#[derive(Default)]
pub struct Launches {
    /// Oldest first. All but the last are sorted.
    batches: VecDeque<Vec<Launch>>,
    threads: FxHashMap<(ProcessId, u32), Thread>,
}

impl Launches {
    pub fn add(&mut self, call: &Call) {
        if call.kind == ApiKind::Unspecified || call.captured {
            return;
        }
        if self.threads.len() == MAX_THREADS {
            self.threads.clear();
        }
        let thread = self.threads.entry((call.process, call.thread)).or_default();
        // A runtime call and the driver call within it take their time once, and launch once.
        let end_ns = call.time.end_ns();
        let spent_ns = end_ns.saturating_sub(call.time.start_ns.max(thread.free_ns));
        thread.free_ns = thread.free_ns.max(end_ns);
        let copy_ns = match call.kind {
            ApiKind::Synchronize => {
                thread.waits.synchronization_ns += spent_ns;
                return;
            }
            ApiKind::Copy => spent_ns,
            _ => 0,
        };
        thread.waits.copy_ns += copy_ns;
        if thread.last_launch.replace(call.correlation) == Some(call.correlation) {
            return;
        }
        // A copy holds up both its own operation and the next.
        let carried = Waits {
            copy_ns,
            synchronization_ns: 0,
        };
        let launch = Launch {
            key: (call.process, call.correlation),
            thread: call.thread,
            end_ns,
            waits: std::mem::replace(&mut thread.waits, carried),
        };
        self.push(launch);
    }

    fn push(&mut self, launch: Launch) {
        if let Some(batch) = self.batches.back_mut().filter(|it| it.len() < BATCH) {
            return batch.push(launch);
        }
        self.sort();
        let full = self.batches.len() == MAX_BATCHES;
        let oldest = full.then(|| self.batches.pop_front()).flatten();
        let mut batch = oldest.unwrap_or_default();
        batch.clear();
        batch.push(launch);
        self.batches.push_back(batch);
    }

    pub fn forgot_some(&self) -> bool {
        self.batches.len() == MAX_BATCHES
    }

    /// Must come between `add` and `find`.
    pub fn sort(&mut self) {
        if let Some(batch) = self.batches.back_mut() {
            batch.sort_by_key(|launch| launch.key);
        }
    }

    pub fn find(&self, process: ProcessId, correlation: u32) -> Option<&Launch> {
        let key = (process, correlation);
        self.batches.iter().rev().find_map(|batch| {
            let (first, last) = (batch.first()?.key, batch.last()?.key);
            if !(first..=last).contains(&key) {
                return None;
            }
            // Ids mostly count up by one.
            let guess = batch.get(correlation.wrapping_sub(first.1) as usize);
            guess.filter(|launch| launch.key == key).or_else(|| {
                let position = batch.binary_search_by_key(&key, |launch| launch.key);
                batch.get(position.ok()?)
            })
        })
    }
}
