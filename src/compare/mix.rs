//! Which kernels make up a row. A range that gains many short kernels has a lower mean though
//! nothing in it got faster, so durations are compared kernel by kernel.

use std::collections::BTreeMap;
use std::rc::Rc;

use crate::model::Operation;

/// Weighted sums for the calls of one kernel.
#[derive(Default, Clone, Copy)]
pub struct Calls {
    count: f64,
    timed: f64,
    total_ns: f64,
}

impl Calls {
    pub fn add(&mut self, operation: &Operation) {
        let weight = f64::from(operation.sampling.weight);
        self.count += weight;
        if let Some(time) = operation.time {
            self.timed += weight;
            self.total_ns += weight * time.duration_ns as f64;
        }
    }

    pub fn count(&self) -> f64 {
        self.count
    }

    /// The same calls with another mean.
    pub fn lasting(&self, mean_ns: f64) -> Self {
        Self {
            total_ns: mean_ns * self.timed,
            ..*self
        }
    }

    fn mean_ns(&self) -> Option<f64> {
        (self.timed > 0.0).then(|| self.total_ns / self.timed)
    }
}

/// By [`super::pairing::plain_name`].
#[derive(Default, Clone)]
pub struct Mix(BTreeMap<Rc<str>, Calls>);

impl Mix {
    pub fn add(&mut self, name: &Rc<str>, calls: &Calls) {
        let sum = self.0.entry(Rc::clone(name)).or_default();
        sum.count += calls.count;
        sum.timed += calls.timed;
        sum.total_ns += calls.total_ns;
    }

    pub fn merge(&mut self, other: &Self) {
        for (name, calls) in &other.0 {
            self.add(name, calls);
        }
    }

    /// How much longer these calls took than they would have at the means of `base`.
    pub fn slowdown_ns(&self, base: &Self) -> f64 {
        let slowdowns = self.0.iter().filter_map(|(name, calls)| {
            Some((calls.mean_ns()? - base.0.get(name)?.mean_ns()?) * calls.count)
        });
        slowdowns.sum()
    }
}
