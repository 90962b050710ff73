//! The work of one kernel or range on one side, and how far chance alone could move it.

use super::mix::Mix;
use super::trimmed::Trimmed;
use crate::model::Operation;
use crate::report::Stats;

/// Noise is this many standard errors. A profile has many rows, so two would often cry wolf.
const STANDARD_ERRORS: f64 = 3.0;
/// Widens a 95% bound to about as much.
const SAMPLING_MARGIN: f64 = 1.5;
/// Trimmed durations come from a histogram, whose buckets are this wide.
const BUCKET_WIDTH: f64 = 1.0 / 64.0;

/// The durations of calls that should all take equally long, by Welford's method.
#[derive(Default)]
pub struct Scatter {
    calls: f64,
    mean: f64,
    squared_deviations: f64,
}

impl Scatter {
    pub fn add(&mut self, duration_ns: u64) {
        let deviation = duration_ns as f64 - self.mean;
        self.calls += 1.0;
        self.mean += deviation / self.calls;
        self.squared_deviations += deviation * (duration_ns as f64 - self.mean);
    }

    pub fn variance_of_sum(&self) -> f64 {
        self.calls * self.squared_deviations / (self.calls - 1.0).max(1.0)
    }
}

#[derive(Default, Clone)]
pub struct Measure {
    pub stats: Stats,
    pub mix: Mix,
    /// Of the sum of the durations that were seen, from one run to the next.
    pub variance: f64,
    pub trimmed: Trimmed,
    /// The first and the last start.
    starts: Option<(u64, u64)>,
}

/// A value, and how far it may be off by chance.
#[derive(Clone, Copy)]
pub struct Estimate {
    pub value: f64,
    pub noise: f64,
}

impl Measure {
    pub fn add(&mut self, operation: &Operation) {
        self.stats.add(operation);
        self.widen(operation.time.map(|time| (time.start_ns, time.start_ns)));
    }

    pub fn merge(&mut self, other: &Self) {
        self.stats.merge(&other.stats);
        self.mix.merge(&other.mix);
        self.variance += other.variance;
        self.trimmed.merge(&other.trimmed);
        self.widen(other.starts);
    }

    fn widen(&mut self, starts: Option<(u64, u64)>) {
        let both = self.starts.into_iter().chain(starts);
        self.starts = both.reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)));
    }

    pub fn lifetime_ns(&self) -> u64 {
        self.starts.map_or(0, |(first, last)| last - first)
    }

    pub fn count(&self) -> Estimate {
        Estimate {
            value: self.stats.count as f64,
            noise: SAMPLING_MARGIN * self.stats.count_error.half_width() as f64,
        }
    }

    pub fn mean(&self) -> Option<Estimate> {
        let value = self.stats.mean_ns()?;
        let noise = self.noise_of_sum(self.variance, self.residual_bound(value));
        Some(Estimate {
            value,
            noise: noise / self.count().value,
        })
    }

    pub fn trimmed_mean(&self) -> Option<Estimate> {
        let (count, deviation) = (self.count().value, self.stats.standard_deviation_ns()?);
        let value = self.trimmed.total_ns / count;
        // Sampling's error in a mean goes with the spread of the durations.
        let spread = (self.trimmed.sum_of_squares / count - value * value).max(0.0);
        let narrowing = (spread.sqrt() / deviation).min(1.0);
        let bound = narrowing * self.residual_bound(self.stats.mean_ns()?);
        let noise = self.noise_of_sum(self.trimmed.variance, bound) / count;
        Some(Estimate {
            value,
            noise: noise + BUCKET_WIDTH * value,
        })
    }

    pub fn trimmed_total(&self) -> Option<Estimate> {
        let (count, mean) = (self.count(), self.trimmed_mean()?);
        Some(Estimate {
            value: count.value * mean.value,
            noise: count.value * mean.noise + count.noise * mean.value,
        })
    }

    /// What sampling got wrong about the count is no error of the mean.
    fn residual_bound(&self, mean_ns: f64) -> f64 {
        let residual = self
            .stats
            .total_error
            .less(mean_ns, &self.stats.count_error);
        residual.half_width() as f64
    }

    /// Calls with no valid time are taken to have lasted as long as the others.
    pub fn total(&self) -> Estimate {
        Estimate {
            value: self.stats.mean_ns().unwrap_or(0.0) * self.stats.count as f64,
            noise: self.noise_of_sum(self.variance, self.stats.total_error.half_width() as f64),
        }
    }

    fn noise_of_sum(&self, variance: f64, sampling_bound: f64) -> f64 {
        let weight = self.stats.count as f64 / self.stats.seen.max(1) as f64;
        let scatter = STANDARD_ERRORS * variance.sqrt() * weight;
        scatter.max(SAMPLING_MARGIN * sampling_bound)
    }
}
