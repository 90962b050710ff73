//! The requests that wait for one back end.
//!
//! They are tried in turn, round and round. Were the oldest tried until it passed, one that the
//! server can never take would hold up all the others.

use std::collections::BTreeMap;
use std::mem::discriminant;
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use super::endpoint::Failure;
use crate::collect::lock;
use crate::terminal;
use crate::units::counted;

const FIRST_BACK_OFF: Duration = Duration::from_millis(250);
const MAX_BACK_OFF: Duration = Duration::from_secs(15);

pub struct Spool {
    name: &'static str,
    max_bytes: usize,
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default, Clone, Copy)]
pub struct Counts {
    pub delivered: u64,
    pub lost: u64,
    pub failures: u64,
    /// Of those waiting, and the one being sent.
    pub bytes: usize,
}

/// A request's place in the order of arrival.
#[derive(Default, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Turn(u64);

#[derive(Default)]
struct State {
    waiting: BTreeMap<Turn, Box<[u8]>>,
    last_added: Turn,
    last_tried: Turn,
    is_sending: bool,
    has_overflowed: bool,
    is_hurried: bool,
    counts: Counts,
}

impl State {
    fn take_next(&mut self) -> Option<Box<[u8]>> {
        let later = self.waiting.range(Turn(self.last_tried.0 + 1)..);
        self.last_tried = *later.chain(&self.waiting).next()?.0;
        self.waiting.remove(&self.last_tried)
    }
}

impl Spool {
    pub fn new(name: &'static str, max_bytes: usize) -> Self {
        Self {
            name,
            max_bytes,
            state: Mutex::default(),
            changed: Condvar::new(),
        }
    }

    pub fn add(&self, body: Vec<u8>) {
        let mut state = lock(&self.state);
        while state.counts.bytes + body.len() > self.max_bytes
            && let Some((_, oldest)) = state.waiting.pop_first()
        {
            state.counts.bytes -= oldest.len();
            state.counts.lost += 1;
            if !std::mem::replace(&mut state.has_overflowed, true) {
                self.note("the spool is full, so the oldest profiles are dropped; see --spool-mib");
            }
        }
        state.counts.bytes += body.len();
        state.last_added.0 += 1;
        let turn = state.last_added;
        state.waiting.insert(turn, body.into());
        self.changed.notify_all();
    }

    pub fn counts(&self) -> Counts {
        lock(&self.state).counts
    }

    /// Sends for ever. Only a change in the kind of outcome is logged.
    pub fn deliver(&self, post: impl Fn(&[u8]) -> Result<(), Failure>) {
        let (mut back_off, mut last_failure) = (FIRST_BACK_OFF, None);
        loop {
            let mut state = self.wait_while(MAX_BACK_OFF, |it| it.waiting.is_empty());
            let Some(body) = state.take_next() else {
                continue;
            };
            state.is_sending = true;
            drop(state);

            let outcome = post(&body);
            let failure = outcome.as_ref().err().map(discriminant);
            if std::mem::replace(&mut last_failure, failure) != failure {
                self.note(&match &outcome {
                    Ok(()) => "pushes work again".to_owned(),
                    Err(Failure::Passing(cause)) => format!("{cause}; will try again"),
                    Err(Failure::Final(cause)) => format!("{cause}; the profile is dropped"),
                });
            }
            let must_wait = matches!(outcome, Err(Failure::Passing(_)));
            let was_hurried = self.record(body, outcome);
            if !must_wait || was_hurried {
                back_off = FIRST_BACK_OFF;
            }
            if must_wait {
                // Collectors that failed together should not all come back together.
                let jitter = (super::protocol::random_id() % 256) as f64 / 512.0;
                let pause = back_off.mul_f64(1.0 - jitter);
                drop(self.wait_while(pause, |it| it.is_hurried == was_hurried));
                back_off = MAX_BACK_OFF.min(2 * back_off);
            }
        }
    }

    /// Returns whether the collector is in a hurry.
    fn record(&self, body: Box<[u8]>, outcome: Result<(), Failure>) -> bool {
        let mut state = lock(&self.state);
        state.is_sending = false;
        state.counts.failures += u64::from(outcome.is_err());
        if let Err(Failure::Passing(_)) = outcome {
            let turn = state.last_tried;
            state.waiting.insert(turn, body);
        } else {
            state.counts.bytes -= body.len();
            state.counts.delivered += u64::from(outcome.is_ok());
            state.counts.lost += u64::from(outcome.is_err());
        }
        self.changed.notify_all();
        state.is_hurried
    }

    /// Cuts the back-off short from now on.
    pub fn hurry(&self) {
        lock(&self.state).is_hurried = true;
        self.changed.notify_all();
    }

    /// Returns whether every profile so far was delivered.
    pub fn drain(&self, deadline: Instant) -> bool {
        let left = deadline.saturating_duration_since(Instant::now());
        let state = self.wait_while(left, |it| it.is_sending || !it.waiting.is_empty());
        let lost = state.counts.lost + state.waiting.len() as u64 + u64::from(state.is_sending);
        let delivered = counted(state.counts.delivered, "profile", "profiles");
        self.note(&format!("pushed {delivered} and lost {lost}"));
        lost == 0
    }

    fn wait_while(
        &self,
        limit: Duration,
        condition: impl FnMut(&mut State) -> bool,
    ) -> MutexGuard<'_, State> {
        let waited = self
            .changed
            .wait_timeout_while(lock(&self.state), limit, condition);
        waited.unwrap_or_else(PoisonError::into_inner).0
    }

    fn note(&self, message: &str) {
        terminal::note(format_args!("{}: {message}", self.name));
    }
}
