//! Decides when windows should open and close, so that they keep to the budget.

use std::time::{Duration, Instant};

use crate::sampling::cost_of_eager_launches;

/// A window in which code is loaded stays open until none has been for this long.
const SETTLING_TIME: Duration = Duration::from_secs(2);
const MAX_SETTLING_WINDOW: Duration = Duration::from_secs(30);
/// A program that has launched nothing for this long has nothing to sample.
const IDLE_TIME: Duration = Duration::from_secs(2);
const MAX_PERIOD_SECONDS: f64 = 4096.0;
/// Graphs with new code get this many windows at once, and then as many as the budget pays for.
const MAX_REQUESTS: f64 = 16.0;
/// About what such a window costs, with its settling time.
const REQUEST_SECONDS: f64 = 0.6;
/// About what a window that stays open costs a launch-bound program.
const COST_WHILE_OPEN: f64 = 0.15;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Switch {
    Open,
    Close,
}

#[derive(Clone, Copy)]
pub struct Terms {
    /// A share of the program's time.
    pub budget: f64,
    /// That mode samples for as long as anyone listens.
    pub is_trace_mode: bool,
    pub length: Duration,
    pub serial: bool,
}

/// How things stand. The counts are of the whole run.
#[derive(Clone, Copy, Default)]
pub struct Facts {
    pub any_open: bool,
    pub any_closed: bool,
    pub is_listened_to: bool,
    /// A thread waits for a window, to instantiate a graph with new code.
    pub is_asked_for: bool,
    pub launches: u64,
    pub novelties: u64,
    pub traced_operations: u64,
}

pub struct Schedule {
    terms: Terms,
    before: Facts,
    last_launch: Option<Instant>,
    last_novelty: Option<Instant>,
    window: Window,
    /// `None` if the next window may open at once.
    due: Option<Instant>,
    /// How many more windows may be asked for, and as of when.
    requests: (f64, Instant),
}

#[derive(Default)]
struct Window {
    first_launch: Option<Instant>,
    /// It opened on the schedule, and not for a new context or new code.
    is_regular: bool,
    was_listened_to: bool,
    traced_operations: u64,
    held: Duration,
}

impl Schedule {
    pub fn new(terms: Terms, now: Instant) -> Self {
        Self {
            terms,
            before: Facts::default(),
            last_launch: None,
            last_novelty: None,
            window: Window::default(),
            due: None,
            requests: (MAX_REQUESTS, now),
        }
    }

    pub fn wish(&mut self, facts: Facts, now: Instant) -> Option<Switch> {
        self.observe(facts, now);
        let samples_throughout = self.terms.is_trace_mode && facts.is_listened_to;
        if facts.is_asked_for || samples_throughout {
            return facts.any_closed.then_some(Switch::Open);
        }
        if facts.any_open {
            return self.has_run_its_time(now).then_some(Switch::Close);
        }
        let is_busy = self.last_launch.is_some_and(|it| now - it < IDLE_TIME);
        let is_due = self.due.is_none_or(|due| now >= due);
        (facts.any_closed && facts.is_listened_to && is_busy && is_due).then_some(Switch::Open)
    }

    /// Whether a graph may have the window that it asks for.
    pub fn grants_request(&mut self, now: Instant) -> bool {
        let (left, since) = self.requests;
        let earned = (now - since).as_secs_f64() * self.terms.budget / REQUEST_SECONDS;
        let left = (left + earned).min(MAX_REQUESTS);
        self.requests = (if left >= 1.0 { left - 1.0 } else { left }, now);
        left >= 1.0
    }

    /// How long to wait after a switch that `held` the program in vain.
    pub fn pause_after_failure(&self, switch: Switch, held: Duration) -> Duration {
        held.div_f64(match switch {
            Switch::Open => self.terms.budget,
            Switch::Close if self.terms.serial => 1.0,
            Switch::Close => self.terms.budget.max(COST_WHILE_OPEN),
        })
    }

    /// The program was `held` for it.
    pub fn note_opening(&mut self, held: Duration) {
        self.window.held += held;
        self.window.is_regular = !self.before.is_asked_for;
        if self.before.is_asked_for {
            self.window.first_launch = None;
        }
    }

    /// Returns the period of the windows from now on. `unix_seconds` is the time of day at `now`.
    pub fn note_closing(&mut self, held: Duration, now: Instant, unix_seconds: f64) -> Duration {
        let window = std::mem::take(&mut self.window);
        let length = self.terms.length.as_secs_f64();
        let lasted = window
            .first_launch
            .map_or(0.0, |it| (now - it).as_secs_f64());
        let pace = window.traced_operations as f64 / lasted.max(length);
        // The next window is of the usual length, however long this one was.
        let inside = match self.terms.serial {
            true => length,
            false => length * cost_of_eager_launches(pace),
        };
        let cost = (window.held + held).as_secs_f64() + inside;
        let affordable = cost / self.terms.budget;
        // Ranks that wait for each other should pause together, so windows open when the time of
        // day is a multiple of a power of two.
        let period = affordable.clamp(2.0 * length, MAX_PERIOD_SECONDS.max(2.0 * length));
        let period = period.log2().ceil().exp2();
        let wait = (unix_seconds / period + 0.5).ceil() * period - unix_seconds;
        self.due = (window.was_listened_to && !self.terms.is_trace_mode)
            .then(|| now + Duration::from_secs_f64(wait));
        Duration::from_secs_f64(period)
    }

    fn observe(&mut self, facts: Facts, now: Instant) {
        let before = std::mem::replace(&mut self.before, facts);
        if facts.launches != before.launches {
            self.last_launch = Some(now);
        }
        if facts.novelties != before.novelties {
            self.last_novelty = Some(now);
        }
        if !facts.any_open {
            // Its context may have been destroyed.
            self.window = Window::default();
            return;
        }
        let window = &mut self.window;
        window.first_launch = window
            .first_launch
            .or(self.last_launch.filter(|&it| it == now));
        window.was_listened_to |= facts.is_listened_to;
        window.traced_operations += facts.traced_operations - before.traced_operations;
    }

    fn has_run_its_time(&self, now: Instant) -> bool {
        let has_settled = self.last_novelty.is_none_or(|it| now - it >= SETTLING_TIME);
        self.window.first_launch.is_some_and(|first| {
            let lasted = now - first;
            lasted >= self.terms.length
                && (self.window.is_regular || has_settled || lasted >= MAX_SETTLING_WINDOW)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const TICK: Duration = Duration::from_millis(50);
    const TERMS: Terms = Terms {
        budget: 0.01,
        is_trace_mode: false,
        length: Duration::from_millis(500),
        serial: false,
    };

    /// The seconds at which each window opened and closed, in 400 s from `start`. Each switch
    /// holds the program for 150 ms. `change` gets the seconds so far.
    fn windows(terms: Terms, start: f64, change: impl Fn(f64, &mut Facts)) -> Vec<[f64; 2]> {
        let epoch = Instant::now();
        let mut schedule = Schedule::new(terms, epoch);
        let (mut facts, mut windows) = (Facts::default(), vec![[start, f64::MAX]]);
        for elapsed in (0..8000).map(|tick| TICK * tick) {
            let (now, time) = (epoch + elapsed, start + elapsed.as_secs_f64());
            facts.any_open = windows.last().unwrap()[1] == f64::MAX;
            facts.any_closed = !facts.any_open;
            facts.is_listened_to = true;
            facts.launches += 1;
            change(elapsed.as_secs_f64(), &mut facts);
            match schedule.wish(facts, now) {
                Some(Switch::Open) => {
                    schedule.note_opening(3 * TICK);
                    windows.push([time, f64::MAX]);
                }
                Some(Switch::Close) => {
                    schedule.note_closing(3 * TICK, now, time);
                    windows.last_mut().unwrap()[1] = time;
                }
                None => {}
            }
        }
        windows
    }

    fn openings(windows: &[[f64; 2]]) -> Vec<u32> {
        windows.iter().map(|[opened, _]| *opened as u32).collect()
    }

    #[test]
    fn processes_that_began_apart_pause_together_and_keep_to_the_budget() {
        let [early, late] = [1000.3, 1011.9].map(|start| windows(TERMS, start, |_, _| {}));
        assert_eq!(openings(&early)[1..5], [1024, 1056, 1088, 1120]);
        assert_eq!(openings(&late)[1..4], [1024, 1056, 1088]);
        assert!(early.iter().all(|[opened, closed]| closed - opened < 0.6));
    }

    #[test]
    fn tracing_in_a_window_and_serial_kernels_count_against_the_budget() {
        let serial = Terms {
            serial: true,
            ..TERMS
        };
        let traced = |_, facts: &mut Facts| facts.traced_operations += 30_000;
        for windows in [windows(TERMS, 0.0, traced), windows(serial, 0.0, |_, _| {})] {
            assert_eq!(openings(&windows)[2..], [256, 384]);
        }
    }

    #[test]
    fn only_the_first_window_waits_for_new_code_to_stop_and_not_for_ever() {
        for (until, closed) in [(5.0, 7), (400.0, 30)] {
            let loading = |now, facts: &mut Facts| facts.novelties += u64::from(now <= until);
            let windows = windows(TERMS, 0.0, loading);
            assert_eq!(windows[0][1] as u32, closed);
            assert!(windows[1][1] - windows[1][0] < 0.6);
        }
    }

    #[test]
    fn no_window_opens_without_a_listener_or_without_launches() {
        let late_listener = |now, facts: &mut Facts| facts.is_listened_to = now >= 3.0;
        assert_eq!(openings(&windows(TERMS, 0.0, late_listener))[..2], [0, 3]);
        let rest = |now, facts: &mut Facts| facts.launches -= u64::from((1.0..99.0).contains(&now));
        assert_eq!(openings(&windows(TERMS, 0.0, rest))[..2], [0, 99]);
    }

    #[test]
    fn graphs_get_a_few_windows_at_once_and_then_what_the_budget_pays_for() {
        let ask = |now, facts: &mut Facts| {
            facts.is_asked_for = now == 10.0;
            facts.novelties += u64::from(facts.is_asked_for);
        };
        assert_eq!(windows(TERMS, 0.0, ask)[1], [10.0, 12.0]);
        let epoch = Instant::now();
        let mut schedule = Schedule::new(TERMS, epoch);
        let each_five_seconds = (0..130).map(|it| epoch + Duration::from_secs(5 * it));
        let granted = each_five_seconds.filter(|&now| schedule.grants_request(now));
        assert_eq!(granted.count(), 16 + 10);
    }

    #[test]
    fn trace_mode_samples_for_as_long_as_anyone_listens() {
        let terms = Terms {
            is_trace_mode: true,
            ..TERMS
        };
        let visit = |now, facts: &mut Facts| facts.is_listened_to = (10.0..200.0).contains(&now);
        assert_eq!(windows(terms, 0.0, visit), [[0.0, 0.5], [10.0, 200.0]]);
    }
}
