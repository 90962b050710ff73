//! A lock that the child of a fork can use, if it is the child's own.
//!
//! `parking_lot` queues the waiters of all locks in one table, where the parent's threads would
//! stay for ever. The standard lock keeps everything in itself.

use std::sync::{Mutex, MutexGuard, PoisonError};

#[derive(Default)]
pub struct Lock<T>(Mutex<T>);

impl<T> Lock<T> {
    pub fn lock(&self) -> MutexGuard<'_, T> {
        // A panic has turned the agent off, and what it left will do for the last frame.
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
