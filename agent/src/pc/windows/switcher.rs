//! Opens and closes windows, on the reader's thread, when that is safe.

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant};

use super::Windows;
use super::barrier::{CallBarrier, POLL_PERIOD};
use super::schedule::{Facts, Schedule, Switch};
use crate::pc::PcSampler;
use crate::pc::context::SampledContext;
use crate::probes::pc_usdt;
use crate::session::Session;
use crate::{log, os};

/// The longest that the program is held while its calls and its GPU work come to an end.
const MAX_DRAIN: Duration = Duration::from_secs(1);
const MAX_RETRY_DOUBLINGS: u32 = 4;
/// Callbacks can go missing between the end of another profiler's tracing and its unsubscribing.
const GUEST_EXIT_TIME: Duration = Duration::from_secs(2);
/// A switch that has been put off for this long is reported.
const OVERDUE: Duration = Duration::from_secs(30);

pub struct Switcher<'a> {
    sampler: &'a PcSampler,
    windows: &'a Windows,
    schedule: Schedule,
    /// When the fences of the trial run were placed.
    trial: Option<Instant>,
    failures: u32,
    not_before: Instant,
    guest_is_gone_at: Instant,
    /// A thread waits for a window, and may have it.
    is_granted: bool,
    wished_since: Option<Instant>,
    has_closed: bool,
    has_complained: bool,
}

type Contexts = [Arc<SampledContext>];

impl<'a> Switcher<'a> {
    pub fn new(sampler: &'a PcSampler, windows: &'a Windows) -> Self {
        CallBarrier::exempt_this_thread();
        Self {
            sampler,
            windows,
            schedule: Schedule::new(windows.terms, Instant::now()),
            trial: None,
            failures: 0,
            not_before: Instant::now(),
            guest_is_gone_at: Instant::now(),
            is_granted: false,
            wished_since: None,
            has_closed: false,
            has_complained: false,
        }
    }

    pub fn turn(&mut self, contexts: &Contexts) {
        let (now, is_asked_for) = (Instant::now(), self.windows.is_asked_for());
        if self.sampler.cuda.subscription.is_lent() {
            self.guest_is_gone_at = now + GUEST_EXIT_TIME;
        }
        self.is_granted = is_asked_for && (self.is_granted || self.schedule.grants_request(now));
        let wish = self.schedule.wish(self.facts(contexts), now);
        self.note_delay(wish.is_some());
        let is_time = self.is_granted || now >= self.not_before;
        match wish.filter(|_| is_time && self.may_switch()) {
            Some(switch) => {
                let concerned = contexts.iter().filter(|it| it.needs(switch));
                let concerned = Vec::from_iter(concerned.cloned());
                if self.passes_trial(&concerned) {
                    self.attempt(switch, &concerned);
                } else if self.is_granted && self.trial.is_none_or(|it| it.elapsed() < MAX_DRAIN) {
                    // Whoever asked may still get the window.
                    return;
                }
            }
            None => self.trial = None,
        }
        if is_asked_for {
            self.is_granted = false;
            self.windows.is_asked_for.store(false, SeqCst);
        }
    }

    fn facts(&self, contexts: &Contexts) -> Facts {
        Facts {
            any_open: contexts.iter().any(|it| it.needs(Switch::Close)),
            any_closed: contexts.iter().any(|it| it.needs(Switch::Open)),
            is_listened_to: self.sampler.for_recording.is_some() || pc_usdt::wants_samples(),
            is_asked_for: self.is_granted,
            launches: self.windows.launches.load(SeqCst),
            novelties: self.windows.novelties.load(SeqCst),
            traced_operations: self.sampler.cuda.traced_operations.load(SeqCst),
        }
    }

    fn may_switch(&self) -> bool {
        let subscription = &self.sampler.cuda.subscription;
        let is_running = Session::current().is_some_and(|it| !it.worker.is_finishing());
        let is_ours = !subscription.is_lent() && Instant::now() >= self.guest_is_gone_at;
        let sees_calls = !subscription.is_broken() && !self.windows.has_lost_sight.load(SeqCst);
        is_running && is_ours && sees_calls
    }

    /// Sees whether the GPU's queue runs dry in time, while the program goes on. One that never
    /// does, as behind a persistent kernel, is then never held.
    fn passes_trial(&mut self, contexts: &Contexts) -> bool {
        let placed = *match &mut self.trial {
            Some(placed) => placed,
            None if self.windows.place_fences(contexts) => self.trial.insert(Instant::now()),
            None => return false,
        };
        let is_passed = self.windows.are_fences_passed(contexts);
        if is_passed == Some(false) {
            return false;
        }
        self.trial = None;
        is_passed.is_some() && placed.elapsed() < MAX_DRAIN
    }

    fn attempt(&mut self, switch: Switch, contexts: &Contexts) {
        let began = Instant::now();
        let is_done = self.while_all_is_still(contexts, || match switch {
            Switch::Open => contexts.iter().for_each(|it| it.resume(self.sampler)),
            Switch::Close => {
                contexts.iter().for_each(|it| it.suspend(self.sampler));
                let cuda = self.sampler.cuda;
                cuda.subscription.pause_while_still(&cuda.buffers);
            }
        });
        let (now, held) = (Instant::now(), began.elapsed());
        if is_done && contexts.iter().any(|it| !it.needs(switch)) {
            self.failures = 0;
            self.wished_since = None;
            return self.note(switch, held);
        }
        log::info(&format!(
            "PC sampling held the program for {} ms in vain",
            held.as_millis()
        ));
        let pause = self.schedule.pause_after_failure(switch, held);
        self.not_before = now + pause * (1 << self.failures);
        self.failures = (self.failures + 1).min(MAX_RETRY_DOUBLINGS);
    }

    /// Runs `change` with no thread in the driver, no capture and no work on the GPU, or not at all.
    fn while_all_is_still(&self, contexts: &Contexts, change: impl FnOnce()) -> bool {
        let (hold, began) = (self.windows.barrier.close(), Instant::now());
        let wait_for = |is_so: &dyn Fn() -> Option<bool>| loop {
            match is_so() {
                Some(false) if began.elapsed() < MAX_DRAIN && self.may_switch() => {
                    std::thread::sleep(POLL_PERIOD)
                }
                answer => break answer == Some(true),
            }
        };
        let is_still = wait_for(&|| Some(hold.is_everyone_out()))
            && self.windows.place_fences(contexts)
            && wait_for(&|| self.windows.are_fences_passed(contexts))
            && self.may_switch();
        is_still.then(change).is_some()
    }

    fn note(&mut self, switch: Switch, held: Duration) {
        let ms = held.as_millis();
        if switch == Switch::Open {
            self.schedule.note_opening(held);
            return log::info(&format!("a window of PC sampling opened in {ms} ms"));
        }
        let unix_seconds = os::now_ns() as f64 / 1e9;
        let period = self
            .schedule
            .note_closing(held, Instant::now(), unix_seconds);
        log::info(&format!(
            "a window of PC sampling closed in {ms} ms; the period is {} s",
            period.as_secs_f64()
        ));
        if !std::mem::replace(&mut self.has_closed, true) {
            log::notice("PC samples are taken in windows, which are longer while code is loaded, so compare counts only within a kernel, and expect none for one that ran between windows; WARPLIGHT_PC_WINDOW_SECONDS=0 samples throughout".into());
        }
    }

    fn note_delay(&mut self, is_wished: bool) {
        self.wished_since = is_wished.then(|| self.wished_since.unwrap_or_else(Instant::now));
        if self.wished_since.is_some_and(|it| it.elapsed() > OVERDUE)
            && !std::mem::replace(&mut self.has_complained, true)
        {
            log::notice(format!(
                "PC sampling has waited {OVERDUE:?} to start or stop, which needs free counters, no graph capture, GPU work that ends within {MAX_DRAIN:?}, and no other profiler that traces or has unsubscribed"
            ));
        }
    }
}
