//! A bounded, append-only hash table. Lookups take no lock, and entries live for ever.

use std::hash::{BuildHasher, Hash};
use std::sync::atomic::{AtomicPtr, AtomicU32, Ordering};
use std::time::{Duration, Instant};

use once_cell::race::OnceBox;
use parking_lot::{Mutex, MutexGuard};
use rustc_hash::FxBuildHasher;

use crate::anomaly;
use crate::os::memory;

/// Serialises all insertions. Nobody sleeps on it, so that the child of a fork can unlock it, and
/// an insertion that the fork cut short is simply not there.
static INSERTING: Mutex<()> = Mutex::new(());
const MAX_LOCK_WAIT: Duration = Duration::from_secs(1);

#[inline]
pub fn hash_of(key: impl Hash) -> u64 {
    FxBuildHasher.hash_one(key)
}

/// Ids run from 1 to the capacity.
pub struct Interner<T: 'static> {
    capacity: u32,
    len: AtomicU32,
    storage: OnceBox<Storage<T>>,
}

struct Storage<T: 'static> {
    /// Open addressing, never more than half full.
    by_hash: &'static [AtomicPtr<T>],
    by_id: &'static [AtomicPtr<T>],
}

impl<T: Sync> Interner<T> {
    pub const fn new(capacity: u32) -> Self {
        Self {
            capacity,
            len: AtomicU32::new(0),
            storage: OnceBox::new(),
        }
    }

    pub fn reserve(&self) -> Option<()> {
        let capacity = self.capacity as usize;
        let allocate = || {
            Some(Box::new(Storage {
                by_hash: memory::zeroed((2 * capacity).next_power_of_two())?,
                by_id: memory::zeroed(capacity + 1)?,
            }))
        };
        self.storage
            .get_or_try_init(|| allocate().ok_or(()))
            .ok()
            .map(drop)
    }

    pub fn is_half_full(&self) -> bool {
        self.len.load(Ordering::Relaxed) >= self.capacity / 2
    }

    #[inline]
    pub fn by_id(&self, id: u32) -> Option<&'static T> {
        entry(self.storage.get()?.by_id.get(id as usize)?)
    }

    #[inline]
    pub fn find(&self, hash: u64, matches: impl Fn(&T) -> bool) -> Option<&'static T> {
        entry(self.slot_for(hash, matches)?.ok()?)
    }

    /// The matching entry, made from a new id if there is none. `None` if the table is full.
    #[inline]
    pub fn intern(
        &self,
        hash: u64,
        matches: impl Fn(&T) -> bool,
        make: impl FnOnce(u32) -> T,
    ) -> Option<&'static T> {
        self.find(hash, &matches).or_else(|| {
            let inserted = self.insert(hash, &matches, make);
            if inserted.is_none() {
                anomaly::TABLE_FULL.count();
            }
            inserted
        })
    }

    #[cold]
    fn insert(
        &self,
        hash: u64,
        matches: impl Fn(&T) -> bool,
        make: impl FnOnce(u32) -> T,
    ) -> Option<&'static T> {
        let next_id =
            || Some(self.len.load(Ordering::Relaxed) + 1).filter(|&id| id <= self.capacity);
        next_id()?;
        let _inserting = lock()?;
        let vacant = match self.slot_for(hash, matches)? {
            Ok(occupied) => return entry(occupied),
            Err(vacant) => vacant,
        };
        let id = next_id()?;
        let by_id = self.storage.get()?.by_id.get(id as usize)?;
        let new = Box::into_raw(Box::new(make(id)));
        self.len.store(id, Ordering::Relaxed);
        by_id.store(new, Ordering::Release);
        vacant.store(new, Ordering::Release);
        entry(vacant)
    }

    /// `Ok` with the slot of the match, or `Err` with the vacant slot where it belongs.
    #[inline]
    fn slot_for(
        &self,
        hash: u64,
        matches: impl Fn(&T) -> bool,
    ) -> Option<Result<&AtomicPtr<T>, &AtomicPtr<T>>> {
        let slots = self.storage.get()?.by_hash;
        let mut index = hash as usize;
        loop {
            let slot = slots.get(index & (slots.len() - 1))?;
            match entry(slot) {
                None => return Some(Err(slot)),
                Some(candidate) if matches(candidate) => return Some(Ok(slot)),
                Some(_) => index = index.wrapping_add(1),
            }
        }
    }
}

#[inline]
fn entry<T>(slot: &AtomicPtr<T>) -> Option<&'static T> {
    // SAFETY: slots hold null or a leaked box that was published with a release store.
    unsafe { slot.load(Ordering::Acquire).as_ref() }
}

fn lock() -> Option<MutexGuard<'static, ()>> {
    let began = Instant::now();
    while began.elapsed() < MAX_LOCK_WAIT {
        if let Some(guard) = INSERTING.try_lock() {
            return Some(guard);
        }
        std::thread::yield_now();
    }
    None
}

pub fn after_fork_in_child() {
    if INSERTING.is_locked() {
        // SAFETY: the thread that held the lock does not exist in this process.
        unsafe { INSERTING.force_unlock() };
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn intern(table: &Interner<(u32, u8)>, key: u8) -> Option<u32> {
        // A poor hash, to make collisions common.
        let found = table.intern(u64::from(key % 3), |entry| entry.1 == key, |id| (id, key));
        found.map(|entry| entry.0)
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: prop::test_runner::RngSeed::Fixed(1),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn ids_follow_first_appearance_until_the_table_is_full(keys in prop::collection::vec(0u8..24, 0..100)) {
            let table = Interner::new(16);
            table.reserve().unwrap();
            let mut seen = Vec::new();
            for key in keys {
                if !seen.contains(&key) && seen.len() < 16 {
                    seen.push(key);
                }
                let expected = seen.iter().position(|&other| other == key).map(|at| at as u32 + 1);
                prop_assert_eq!(intern(&table, key), expected);
                if let Some(id) = expected {
                    prop_assert_eq!(table.by_id(id), Some(&(id, key)));
                }
            }
        }
    }

    #[test]
    fn racing_threads_agree_on_ids() {
        let table = Interner::new(256);
        table.reserve().unwrap();
        let all_ids = || {
            (0..=255)
                .map(|key| intern(&table, key).unwrap())
                .collect::<Vec<_>>()
        };
        std::thread::scope(|scope| {
            let threads: Vec<_> = (0..4).map(|_| scope.spawn(all_ids)).collect();
            for thread in threads {
                assert_eq!(thread.join().unwrap(), all_ids());
            }
        });
    }
}
