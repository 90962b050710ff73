//! Keeps the program's threads out of the driver, or out of some of its functions, for a while.

use std::cell::Cell;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::SeqCst};
use std::time::{Duration, Instant};

use crate::session::Session;

/// A thread goes ahead after this long, in case whoever holds it is waiting for it.
const MAX_WAIT: Duration = Duration::from_secs(5);
pub const POLL_PERIOD: Duration = Duration::from_micros(200);

thread_local! {
    /// How many calls this thread is in.
    static DEPTH: Cell<u32> = const { Cell::new(0) };
}

/// Any thread may enter and leave. Only one closes it.
#[derive(Default)]
pub struct Barrier {
    inside: AtomicU32,
    is_closed: AtomicBool,
}

/// The barrier is closed while this lives.
pub struct Hold<'a>(&'a Barrier);

/// A barrier for calls that may nest. Only a thread's outermost call is counted, or held.
#[derive(Default)]
pub struct CallBarrier(Barrier);

impl Barrier {
    pub fn enter(&self) {
        // Either a hold sees this count, or we see that it has closed.
        self.inside.fetch_add(1, SeqCst);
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
            self.leave();
            while must_wait() {
                std::thread::sleep(POLL_PERIOD);
            }
            self.inside.fetch_add(1, SeqCst);
        }
    }

    pub fn leave(&self) {
        let _ = (self.inside).fetch_update(SeqCst, SeqCst, |count| count.checked_sub(1));
    }

    pub fn is_empty(&self) -> bool {
        self.inside.load(SeqCst) == 0
    }

    pub fn close(&self) -> Hold<'_> {
        self.is_closed.store(true, SeqCst);
        Hold(self)
    }
}

impl Hold<'_> {
    pub fn is_everyone_out(&self) -> bool {
        self.0.is_empty()
    }
}

impl Drop for Hold<'_> {
    fn drop(&mut self) {
        self.0.is_closed.store(false, SeqCst);
    }
}

impl CallBarrier {
    pub fn enter(&self) {
        if DEPTH.replace(DEPTH.get() + 1) == 0 {
            self.0.enter();
        }
    }

    /// Does nothing for a call that began before we watched.
    pub fn leave(&self) {
        if DEPTH.replace(DEPTH.get().saturating_sub(1)) == 1 {
            self.0.leave();
        }
    }

    /// For the thread that closes it, whose own calls to the driver must pass.
    pub fn exempt_this_thread() {
        DEPTH.set(1);
    }

    pub fn close(&self) -> Hold<'_> {
        self.0.close()
    }
}
