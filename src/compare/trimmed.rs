//! Durations without their slowest tenth, as in Yuen's test. A few stalled calls can make the mean
//! so uncertain that any change passes for noise; they move nothing here.

use std::rc::Rc;

use super::mix::{Calls, Mix};
use crate::report::Histogram;

const TRIMMED_PERCENT: u64 = 10;
/// Among fewer calls, none stands out as the stalled one.
const MIN_CALLS: u64 = 3;

/// The durations of calls that should all take equally long.
#[derive(Default)]
pub struct Durations {
    seen: u64,
    histogram: Histogram,
}

/// Sums over such groups, with every call taken to last its group's trimmed mean.
#[derive(Default, Clone)]
pub struct Trimmed {
    pub mix: Mix,
    pub total_ns: f64,
    /// Of the sum of the durations that were seen, from one run to the next.
    pub variance: f64,
    /// Of the durations, with the slowest lowered to the first that was kept.
    pub sum_of_squares: f64,
}

impl Durations {
    pub fn add(&mut self, duration_ns: u64) {
        self.seen += 1;
        self.histogram.add(duration_ns, 1);
    }

    pub fn trim(&self, name: &Rc<str>, calls: &Calls) -> Trimmed {
        let kept_percent = match self.seen {
            ..MIN_CALLS => 100,
            seen => 100 - 100_u64.div_ceil(seen).max(TRIMMED_PERCENT) as u8,
        };
        let percentiles = (1..=kept_percent).filter_map(|it| self.histogram.percentile(it));
        let mut durations: Vec<_> = percentiles.map(|it| it as f64).collect();
        let Some(&longest) = durations.last() else {
            return Trimmed::default();
        };
        let trimmed_mean = mean(durations.iter().copied());
        durations.resize(100, longest);
        let center = mean(durations.iter().copied());
        let spread = mean(durations.iter().map(|it| (it - center).powi(2)));

        let (seen, kept) = (self.seen as f64, f64::from(kept_percent) / 100.0);
        let mut mix = Mix::default();
        mix.add(name, &calls.lasting(trimmed_mean));
        Trimmed {
            mix,
            total_ns: trimmed_mean * calls.count(),
            variance: spread * seen * seen / (kept * (kept * seen - 1.0).max(1.0)),
            sum_of_squares: (spread + trimmed_mean.powi(2)) * calls.count(),
        }
    }
}

impl Trimmed {
    pub fn merge(&mut self, other: &Self) {
        self.mix.merge(&other.mix);
        self.total_ns += other.total_ns;
        self.variance += other.variance;
        self.sum_of_squares += other.sum_of_squares;
    }
}

fn mean(values: impl ExactSizeIterator<Item = f64>) -> f64 {
    let count = values.len() as f64;
    values.sum::<f64>() / count
}
