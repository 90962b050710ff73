//! Keeps every other thread out of the driver while sampling starts or stops.

use std::cell::Cell;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::SeqCst};
use std::time::{Duration, Instant};

use crate::session::Session;

/// A thread goes ahead after this long, in case the switch needs a lock that it holds.
const MAX_WAIT: Duration = Duration::from_secs(5);
pub const POLL_PERIOD: Duration = Duration::from_micros(200);

thread_local! {
    /// How many calls this thread is in. Only the outermost is counted, or held.
    static DEPTH: Cell<u32> = const { Cell::new(0) };
}

#[derive(Default)]
pub struct Barrier {
    threads_inside: AtomicU32,
    is_closed: AtomicBool,
}

/// The barrier is closed while this lives.
pub struct Hold<'a>(&'a Barrier);

impl Barrier {
    pub fn enter(&self) {
        if DEPTH.replace(DEPTH.get() + 1) > 0 {
            return;
        }
        // Either a hold sees this count, or we see that it has closed.
        self.threads_inside.fetch_add(1, SeqCst);
        if self.is_closed.load(SeqCst) {
            self.wait_outside();
        }
    }

    #[cold]
    fn wait_outside(&self) {
        let began = Instant::now();
        let must_wait = || {
            self.is_closed.load(SeqCst)
                && began.elapsed() < MAX_WAIT
                && Session::current().is_some()
        };
        while must_wait() {
            self.threads_inside.fetch_sub(1, SeqCst);
            while must_wait() {
                std::thread::sleep(POLL_PERIOD);
            }
            self.threads_inside.fetch_add(1, SeqCst);
        }
    }

    /// Does nothing for a call that began before we watched.
    pub fn leave(&self) {
        if DEPTH.replace(DEPTH.get().saturating_sub(1)) == 1 {
            self.threads_inside.fetch_sub(1, SeqCst);
        }
    }

    /// For the thread that switches, whose own calls to the driver must pass.
    pub fn exempt_this_thread() {
        DEPTH.set(1);
    }

    pub fn close(&self) -> Hold<'_> {
        self.is_closed.store(true, SeqCst);
        Hold(self)
    }
}

impl Hold<'_> {
    pub fn is_everyone_out(&self) -> bool {
        self.0.threads_inside.load(SeqCst) == 0
    }
}

impl Drop for Hold<'_> {
    fn drop(&mut self) {
        self.0.is_closed.store(false, SeqCst);
    }
}
