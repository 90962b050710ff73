//! Opens and closes windows, on the reader's thread, when that is safe.

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant};

use super::Windows;
use super::barrier::{CallBarrier, POLL_PERIOD};
use super::schedule::{Facts, Schedule, Switch};
use super::trial::{MAX_DRAIN, Trial};
use crate::pc::PcSampler;
use crate::pc::context::SampledContext;
use crate::probes::pc_usdt;
use crate::session::Session;
use crate::{log, os};

/// A thread that has asked for a window goes on without one, if the trial takes longer.
const MAX_HURRIED_TRIAL: Duration = Duration::from_millis(300);
const MAX_RETRY_DOUBLINGS: u32 = 4;
/// Callbacks can go missing between the end of another profiler's tracing and its unsubscribing.
const GUEST_EXIT_TIME: Duration = Duration::from_secs(2);
/// A switch that has been put off for this long is reported.
const OVERDUE: Duration = Duration::from_secs(30);

pub struct Switcher<'a> {
    sampler: &'a PcSampler,
    windows: &'a Windows,
    schedule: Schedule,
    trial: Trial,
    failures: u32,
    /// The switch that failed last, and when it may be tried again.
    put_off: Option<(Switch, Instant)>,
    guest_is_gone_at: Instant,
    /// Set while a thread waits for a window, and may have it.
    granted_at: Option<Instant>,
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
            trial: Trial::default(),
            failures: 0,
            put_off: None,
            guest_is_gone_at: Instant::now(),
            granted_at: None,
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
        let grant = || self.schedule.grants_request(now).then_some(now);
        self.granted_at = is_asked_for
            .then(|| self.granted_at.or_else(grant))
            .flatten();
        let wish = self.schedule.wish(self.facts(contexts), now);
        self.note_delay(wish.is_some());
        let is_put_off = |switch| {
            self.put_off
                .is_some_and(|(it, until)| it == switch && now < until)
        };
        let is_time = |&switch: &Switch| self.granted_at.is_some() || !is_put_off(switch);
        match wish.filter(is_time).filter(|_| self.may_switch()) {
            Some(switch) => {
                let concerned = contexts.iter().filter(|it| it.needs(switch));
                let concerned = Vec::from_iter(concerned.cloned());
                if self.trial.advance(self.windows, &concerned) {
                    self.attempt(switch, &concerned);
                } else if self
                    .granted_at
                    .is_some_and(|it| now - it < MAX_HURRIED_TRIAL)
                {
                    return;
                }
            }
            None => self.trial = Trial::default(),
        }
        if is_asked_for {
            self.granted_at = None;
            self.windows.is_asked_for.store(false, SeqCst);
        }
    }

    fn facts(&self, contexts: &Contexts) -> Facts {
        Facts {
            any_open: contexts.iter().any(|it| it.needs(Switch::Close)),
            any_closed: contexts.iter().any(|it| it.needs(Switch::Open)),
            is_listened_to: self.sampler.for_recording.is_some() || pc_usdt::wants_samples(),
            is_asked_for: self.granted_at.is_some(),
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
            (self.failures, self.put_off) = (0, None);
            self.wished_since = None;
            return self.note(switch, held);
        }
        log::info(&format!(
            "PC sampling held the program for {} ms in vain",
            held.as_millis()
        ));
        let pause = self.schedule.pause_after_failure(switch, held);
        self.put_off = Some((switch, now + pause * (1 << self.failures)));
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
