//! What all threads share, and the lock around it.

use std::ptr;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicPtr, AtomicU32};
use std::sync::{Mutex, MutexGuard, TryLockError};
use std::thread;
use std::time::{Duration, Instant};

use crate::native::Modules;
use crate::table::StackTable;

const LONGEST_WAIT: Duration = Duration::from_millis(250);
const RETRY_AFTER: Duration = Duration::from_micros(20);

/// Behind a pointer, so that a forked child can abandon one that is locked for ever.
static REGISTRY: AtomicPtr<Mutex<Registry>> = AtomicPtr::new(ptr::null_mut());
static EPOCH: AtomicU32 = AtomicU32::new(0);

#[derive(Default)]
pub struct Registry {
    pub table: StackTable,
    pub modules: Modules,
}

/// The lock was not to be had in time.
pub struct Busy;

pub fn lock() -> Result<MutexGuard<'static, Registry>, Busy> {
    let mut waiting_since = None;
    loop {
        match registry().try_lock() {
            Ok(guard) => return Ok(guard),
            Err(TryLockError::Poisoned(poisoned)) => return Ok(poisoned.into_inner()),
            Err(TryLockError::WouldBlock) => {}
        }
        if waiting_since.get_or_insert_with(Instant::now).elapsed() > LONGEST_WAIT {
            return Err(Busy);
        }
        thread::sleep(RETRY_AFTER);
    }
}

fn registry() -> &'static Mutex<Registry> {
    let mut current = REGISTRY.load(Acquire);
    if current.is_null() {
        // A thread that loses this race leaks an empty registry.
        let fresh = Box::into_raw(Box::default());
        let exchange = REGISTRY.compare_exchange(current, fresh, AcqRel, Acquire);
        current = exchange.err().unwrap_or(fresh);
    }
    // SAFETY: the pointer came from a box that is never freed.
    unsafe { &*current }
}

/// Changes whenever walkers must forget what they have learnt.
pub fn epoch() -> u32 {
    EPOCH.load(Relaxed)
}

pub fn begin_epoch() {
    EPOCH.fetch_add(1, Relaxed);
}

/// Call in the child of a fork, before anything else here. It neither blocks nor allocates.
///
/// If another thread held the lock at the fork, the child starts with empty tables, and the
/// parent's stack ids mean nothing in it.
pub fn after_fork_in_child() {
    let exists = !REGISTRY.load(Acquire).is_null();
    if exists && registry().try_lock().is_err() {
        REGISTRY.store(ptr::null_mut(), Release);
        begin_epoch();
    }
}
