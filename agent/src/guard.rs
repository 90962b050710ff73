//! Keeps our panics out of the host.

use std::panic::{self, AssertUnwindSafe};

use crate::log;
use crate::session::Session;

/// Runs the body of a C entry or of one of our threads. A panic turns the agent off.
#[inline(always)]
pub fn guarded<T>(body: impl FnOnce() -> Option<T>) -> Option<T> {
    panic::catch_unwind(AssertUnwindSafe(body)).unwrap_or_else(|_| {
        Session::turn_off();
        None
    })
}

/// Tells the compiler to put the branch that calls it out of the usual path.
#[cold]
#[inline(always)]
pub fn rarely() {}

/// The hook belongs to our own copy of the standard library, so a Rust host keeps its own.
pub fn report_panics_in_one_line() {
    panic::set_hook(Box::new(|panic| {
        log::problem(format!(
            "profiling has stopped after an internal fault, and the program goes on; please report this: {panic}"
        ));
    }));
}
