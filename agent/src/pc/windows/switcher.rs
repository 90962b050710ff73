//! Opens and closes windows, on the reader's thread, when that is safe.

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant};

use super::Windows;
use super::barrier::{Barrier, POLL_PERIOD};
use super::schedule::{Facts, Schedule, Switch};
use crate::pc::PcSampler;
use crate::pc::context::SampledContext;
use crate::probes::pc_usdt;
use crate::session::Session;
use crate::{log, os};

/// The longest that the program is held while its calls and its GPU work come to an end.
const MAX_DRAIN: Duration = Duration::from_secs(1);
const MAX_RETRY_DOUBLINGS: u32 = 4;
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
    wished_since: Option<Instant>,
    has_closed: bool,
    has_complained: bool,
}

type Contexts = [Arc<SampledContext>];

impl<'a> Switcher<'a> {
    pub fn new(sampler: &'a PcSampler, windows: &'a Windows) -> Self {
        Barrier::exempt_this_thread();
        Self {
            sampler,
            windows,
            schedule: Schedule::new(windows.terms),
            trial: None,
            failures: 0,
            not_before: Instant::now(),
            wished_since: None,
            has_closed: false,
            has_complained: false,
        }
    }

    pub fn turn(&mut self, contexts: &Contexts) {
        let (now, facts) = (Instant::now(), self.facts(contexts));
        let wish = self.schedule.wish(facts, now).filter(|_| self.may_switch());
        self.note_delay(wish.is_some());
        match wish.filter(|_| now >= self.not_before) {
            Some(switch) => {
                let concerned = contexts.iter().filter(|it| it.needs(switch));
                let concerned = Vec::from_iter(concerned.cloned());
                if self.passes_trial(&concerned) {
                    self.attempt(switch, &concerned);
                } else if self.trial.is_none_or(|it| it.elapsed() < MAX_DRAIN) {
                    // Whoever asked may still get the window.
                    return;
                }
            }
            None => self.trial = None,
        }
        if facts.is_asked_for {
            self.windows.is_asked_for.store(false, SeqCst);
        }
    }

    fn facts(&self, contexts: &Contexts) -> Facts {
        Facts {
            any_open: contexts.iter().any(|it| it.needs(Switch::Close)),
            any_closed: contexts.iter().any(|it| it.needs(Switch::Open)),
            is_listened_to: self.sampler.for_recording.is_some() || pc_usdt::wants_samples(),
            is_asked_for: self.windows.is_asked_for.load(SeqCst),
            launches: self.windows.launches.load(SeqCst),
            novelties: self.windows.novelties.load(SeqCst),
            traced_operations: self.sampler.cuda.traced_operations.load(SeqCst),
        }
    }

    fn may_switch(&self) -> bool {
        let subscription = &self.sampler.cuda.subscription;
        let is_running = Session::current().is_some_and(|it| !it.worker.is_finishing());
        is_running && !subscription.is_broken() && !subscription.is_lent()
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
        // A failure is paid for as a window is, and each one in a row more dearly.
        let budget = self.windows.budget;
        self.not_before = now + held.div_f64(budget) * (1 << self.failures);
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
            log::notice("PC samples are taken in windows, so a kernel that ran only between them has none; WARPLIGHT_PC_WINDOW_SECONDS=0 samples throughout".into());
        }
    }

    fn note_delay(&mut self, is_wished: bool) {
        self.wished_since = is_wished.then(|| self.wished_since.unwrap_or_else(Instant::now));
        if self.wished_since.is_some_and(|it| it.elapsed() > OVERDUE)
            && !std::mem::replace(&mut self.has_complained, true)
        {
            log::notice(format!(
                "PC sampling has waited {OVERDUE:?} to start or stop, which needs free counters, no graph capture, and GPU work that ends within {MAX_DRAIN:?}"
            ));
        }
    }
}
