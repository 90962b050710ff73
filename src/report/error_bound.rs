//! How far a sampled sum may be from the truth.
//!
//! Operations within one window are not independent, so the unit of chance is the window. Windows
//! 2m and 2m+1 are draws from neighbouring stretches of the run: the square of their difference
//! estimates the variance of their sum, and a slow drift in the workload cancels. The signed
//! differences are added into 16 accumulators instead of being kept, which leaves the estimate
//! unbiased, bounds its memory, and lets rows be merged.

use crate::model::Sampling;

const ACCUMULATORS: usize = 16;
/// Student's t for 95%, two-sided, with as many degrees of freedom as accumulators.
const T_95: f64 = 2.12;

#[derive(Debug, Default, Clone)]
pub struct ErrorBound(Option<Box<[f64; ACCUMULATORS]>>);

impl ErrorBound {
    pub fn add(&mut self, sampling: Sampling, value: u64) {
        if sampling.weight <= 1 {
            return;
        }
        let weight = f64::from(sampling.weight);
        let sign = [1.0, -1.0][sampling.window as usize % 2];
        // The part of the run that was seen holds no uncertainty.
        let unseen = (1.0 - 1.0 / weight).sqrt();
        let pair = sampling.window as usize / 2;
        self.0.get_or_insert_default()[pair % ACCUMULATORS] +=
            sign * weight * value as f64 * unseen;
    }

    pub fn merge(&mut self, other: &Self) {
        if let Some(theirs) = &other.0 {
            let ours = self.0.get_or_insert_default();
            for (ours, theirs) in ours.iter_mut().zip(theirs.iter()) {
                *ours += theirs;
            }
        }
    }

    /// The bound of this sum less `factor` times another over the same operations.
    pub fn less(&self, factor: f64, other: &Self) -> Self {
        let mut difference = Self(
            other
                .0
                .as_ref()
                .map(|sums| sums.map(|it| -factor * it).into()),
        );
        difference.merge(self);
        difference
    }

    /// Half the width of the 95% interval; 0 for an exact sum.
    pub fn half_width(&self) -> u64 {
        let accumulators = self.0.iter().flat_map(|sums| sums.iter());
        let variance: f64 = accumulators.map(|sum| sum * sum).sum();
        (T_95 * variance.sqrt()).round() as u64
    }
}
