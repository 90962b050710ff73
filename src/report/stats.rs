//! What is known about a set of operations, in constant memory. Sets can be merged.

use super::error_bound::ErrorBound;
use super::histogram::Histogram;
use crate::model::{Operation, Sampling};
use crate::units::fraction;

/// Counts and times are weighted, so under sampling they estimate the whole run.
#[derive(Debug, Default, Clone)]
pub struct Stats {
    pub count: u64,
    pub total_ns: u64,
    /// The part of `total_ns` whose ranges came from a thread waiting in `backward()`.
    pub inherited_ns: u64,
    /// The part of `total_ns` whose ranges are not known.
    pub unattributed_ns: u64,
    /// Operations in the input, not weighted.
    pub seen: u64,
    /// Those of `seen` that have no duration.
    pub invalid_time: u64,
    /// Those of `seen` whose ranges are not known.
    pub unattributed: u64,
    pub count_error: ErrorBound,
    pub total_error: ErrorBound,
    /// The part of `count` that has a duration.
    timed: u64,
    sum_of_squares: f64,
    extremes: Option<(u64, u64)>,
    durations: Histogram,
}

/// All that [`Stats`] takes from an operation.
#[derive(Clone, Copy)]
pub(super) struct Observation {
    duration_ns: u64,
    sampling: Sampling,
    timed: bool,
    inherited: bool,
    unattributed: bool,
}

impl Observation {
    pub fn of(operation: &Operation) -> Self {
        Self {
            duration_ns: operation.time.unwrap_or_default().duration_ns,
            sampling: operation.sampling,
            timed: operation.time.is_some(),
            inherited: operation.context.inherited,
            unattributed: operation.context.unattributed,
        }
    }
}

fn grow(sum: &mut u64, amount: u64) {
    *sum = sum.saturating_add(amount);
}

impl Stats {
    pub fn add(&mut self, operation: &Operation) {
        self.observe(Observation::of(operation));
    }

    pub(super) fn observe(&mut self, operation: Observation) {
        let weight = u64::from(operation.sampling.weight);
        grow(&mut self.count, weight);
        self.count_error.add(operation.sampling, 1);
        self.seen += 1;
        self.unattributed += u64::from(operation.unattributed);
        if !operation.timed {
            self.invalid_time += 1;
            return;
        }
        let duration = operation.duration_ns;
        let weighted = duration.saturating_mul(weight);
        grow(&mut self.timed, weight);
        grow(&mut self.total_ns, weighted);
        if operation.inherited {
            grow(&mut self.inherited_ns, weighted);
        }
        if operation.unattributed {
            grow(&mut self.unattributed_ns, weighted);
        }
        self.total_error.add(operation.sampling, duration);
        self.sum_of_squares += weighted as f64 * duration as f64;
        self.widen(duration, duration);
        self.durations.add(duration, weight);
    }

    pub fn merge(&mut self, other: &Self) {
        grow(&mut self.count, other.count);
        grow(&mut self.total_ns, other.total_ns);
        grow(&mut self.inherited_ns, other.inherited_ns);
        grow(&mut self.unattributed_ns, other.unattributed_ns);
        grow(&mut self.timed, other.timed);
        self.seen += other.seen;
        self.invalid_time += other.invalid_time;
        self.unattributed += other.unattributed;
        self.count_error.merge(&other.count_error);
        self.total_error.merge(&other.total_error);
        self.sum_of_squares += other.sum_of_squares;
        if let Some((least, most)) = other.extremes {
            self.widen(least, most);
        }
        self.durations.merge(&other.durations);
    }

    fn widen(&mut self, least: u64, most: u64) {
        let (min, max) = self.extremes.unwrap_or((least, most));
        self.extremes = Some((min.min(least), max.max(most)));
    }

    /// `None`, like the other statistics of durations, if no operation has one.
    pub fn mean_ns(&self) -> Option<f64> {
        (self.timed > 0).then(|| self.total_ns as f64 / self.timed as f64)
    }

    pub fn standard_deviation_ns(&self) -> Option<f64> {
        let mean = self.mean_ns()?;
        let variance = self.sum_of_squares / self.timed as f64 - mean * mean;
        Some(variance.max(0.0).sqrt())
    }

    pub fn min_ns(&self) -> Option<u64> {
        self.extremes.map(|(min, _)| min)
    }

    pub fn max_ns(&self) -> Option<u64> {
        self.extremes.map(|(_, max)| max)
    }

    /// By nearest rank, within 0.8%.
    pub fn percentile_ns(&self, percent: u8) -> Option<u64> {
        let (min, max) = self.extremes?;
        Some(self.durations.percentile(percent)?.clamp(min, max))
    }

    /// The fraction of the estimated operations that was seen.
    pub fn coverage(&self) -> f64 {
        fraction(self.seen, self.count)
    }

    /// The fraction of the time of `whole`.
    pub fn share_of(&self, whole: &Self) -> f64 {
        fraction(self.total_ns, whole.total_ns)
    }
}
