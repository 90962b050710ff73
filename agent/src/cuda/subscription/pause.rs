//! Ends a window: on the launching thread if nothing need be waited for, or else on the worker.
//!
//! The program pays three times as much for the worker's pause. It has to wake the worker, wait at
//! the gate, and fetch CUPTI's state back from another core.

use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::time::{Duration, Instant};

use cupti_sys::Flush;

use super::{State, Subscription};
use crate::cuda::Buffers;
use crate::cuda::gate::Phase;
use crate::os;
use crate::sampling::LINGER_NS;
use crate::session::Session;

/// The worker holds launches back for this long at most, then tries again later.
const MAX_LAUNCH_WAIT: Duration = Duration::from_micros(300);
pub(super) const LEFT_TO_WORKER: u64 = u64::MAX;

impl Subscription {
    /// After a wanted graph launch, and before its [`Self::end_launch`].
    #[cold]
    pub fn await_graph_records(&self, buffers: &Buffers) {
        if self.may_pause {
            self.last_graph_buffer
                .fetch_max(buffers.latest_serial().max(1), SeqCst);
        }
    }

    /// Whether a pause is waiting for CUPTI to return buffers.
    pub fn awaits_graph_records(&self) -> bool {
        self.last_graph_buffer.load(SeqCst) != 0
    }

    /// Notes that launches are no longer wanted. Returns whether that is news.
    #[inline]
    pub fn want_pause(&self) -> bool {
        self.may_pause
            && self.gate.is(Phase::Traced)
            && !self.is_pause_wanted()
            && !self.is_pinned()
            && !self.pause_wanted.swap(true, Relaxed)
    }

    #[inline]
    pub fn is_pause_wanted(&self) -> bool {
        self.pause_wanted.load(Relaxed)
    }

    /// Call it ahead of each unwanted launch while tracing is on. Returns whether the worker has to
    /// end the window.
    #[inline]
    pub fn note_unwanted_launch(&self, buffers: &Buffers) -> bool {
        let is_first = self.want_pause();
        self.is_pause_wanted() && self.pause_when_due(is_first, buffers)
    }

    #[cold]
    #[inline(never)]
    fn pause_when_due(&self, is_first: bool, buffers: &Buffers) -> bool {
        let due_ns = &self.pause_due_ns;
        if is_first {
            due_ns.store(os::now_ns() + LINGER_NS, Relaxed);
        }
        let is_due =
            |due| due != LEFT_TO_WORKER && (self.awaits_graph_records() || os::now_ns() >= due);
        let claim = |due| is_due(due).then_some(LEFT_TO_WORKER);
        due_ns.fetch_update(Relaxed, Relaxed, claim).is_ok() && !self.pause_before_launch(buffers)
    }

    /// Waits for nothing. Returns whether it paused.
    fn pause_before_launch(&self, buffers: &Buffers) -> bool {
        // CUPTI's own exit handlers run after ours.
        let is_running = Session::current().is_some_and(|it| !it.worker.is_finishing());
        if !is_running || self.awaits_graph_records() {
            return false;
        }
        let (Some(_flushing), Some(mut state)) = (self.flushing.try_lock(), self.state.try_lock())
        else {
            return false;
        };
        let paused = self.pause(&mut state, buffers, || true);
        self.pauses_in_launches.fetch_add(paused.into(), Relaxed);
        paused
    }

    /// Pauses if that is wanted and safe. If it is only wanted, it stays wanted.
    pub fn try_pause(&self, buffers: &Buffers) {
        let mut state = self.state.lock();
        let began = Instant::now();
        let is_too_late = || !self.is_pause_wanted() || began.elapsed() > MAX_LAUNCH_WAIT;
        self.pause(&mut state, buffers, is_too_late);
    }

    /// The flush may bring in the graph records that a pause was waiting for.
    pub fn flush_and_try_pause(&self, flush: Flush, buffers: &Buffers) {
        let _flushing = self.flushing.lock();
        // A failed flush leaves its records for the next.
        let _ = self.cupti.flush(flush);
        self.try_pause(buffers);
    }

    /// Pauses after the last pin has gone, while no thread is in the driver and the GPU is idle.
    pub fn pause_while_still(&self, buffers: &Buffers) {
        // Tracing may have outlasted a guest, with our gate closed. A pin sets that right.
        self.pin().inspect(|()| self.unpin());
        if !self.is_lent() && self.want_pause() {
            self.flush_and_try_pause(Flush::Finished, buffers);
        }
    }

    pub fn pauses(&self) -> u64 {
        self.pauses.load(Relaxed)
    }

    pub fn pauses_in_launches(&self) -> u64 {
        self.pauses_in_launches.load(Relaxed)
    }

    /// `give_up` ends the wait for other threads' launches. Returns whether it paused.
    fn pause(&self, state: &mut State, buffers: &Buffers, give_up: impl Fn() -> bool) -> bool {
        if self.is_pinned() {
            self.pause_wanted.store(false, Relaxed);
        }
        let graphs_collected = || {
            let last = self.last_graph_buffer.load(SeqCst);
            last == 0 || buffers.oldest_held().is_none_or(|oldest| oldest > last)
        };
        if !self.is_pause_wanted() || self.is_broken() || self.is_lent() || !graphs_collected() {
            return false;
        }
        let is_safe = self.gate.close(give_up) && graphs_collected();
        if is_safe {
            self.disable_activity(state);
            self.pauses.fetch_add(1, Relaxed);
        }
        self.reopen_gate(state);
        is_safe
    }
}
