//! Lets a change of tracing wait for the traced launches that are under way, and hold new ones back.
//!
//! Each thread marks its own slot, so threads share no cache line here. One without a slot is held
//! back, but not waited for.

use std::sync::atomic::{AtomicU8, Ordering::SeqCst};

use crate::session::Session;
use crate::thread::Slot;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Phase {
    Untraced,
    Traced,
    Changing,
}

#[derive(Default)]
pub struct Gate(AtomicU8);

impl Gate {
    #[inline]
    pub fn is(&self, phase: Phase) -> bool {
        self.0.load(SeqCst) == phase as u8
    }

    pub fn set(&self, phase: Phase) {
        self.0.store(phase as u8, SeqCst);
    }

    /// Returns whether the launch is traced. If so, [`Self::leave`] follows.
    #[inline]
    pub fn enter(&self, thread: Option<&Slot>) -> bool {
        // Either a change sees this mark, or we see its phase.
        thread.inspect(|slot| slot.begin_launch());
        let is_traced = self.is(Phase::Traced);
        if !is_traced {
            crate::guard::rarely();
            self.leave(thread);
        }
        is_traced
    }

    #[inline]
    pub fn leave(&self, thread: Option<&Slot>) {
        thread.inspect(|slot| slot.end_launch());
    }

    /// Holds new launches back. Returns whether those under way ended before `give_up` said so.
    pub fn close(&self, give_up: impl Fn() -> bool) -> bool {
        self.set(Phase::Changing);
        let threads = || {
            Session::current()
                .into_iter()
                .flat_map(|it| it.slots.iter())
        };
        while threads().any(|(_, slot)| slot.is_launching()) {
            if give_up() {
                return false;
            }
            std::thread::yield_now();
        }
        true
    }
}
