//! Corrects a site's weights by the exact count of its launches.
//!
//! Where a program alternates between long phases, each window sees only one of them, and luck
//! decides which phase looks larger. But every launch is counted, traced or not. So we know by how
//! many launches the weights so far are off, and make up for that over the next second or so.

use super::sites::Tally;

/// A debt is spread over about this much of the site's future.
const HORIZON_SECONDS: f64 = 1.0;
/// And over at least this many times what one review has seen, so that no window decides much.
const MIN_SPREAD: f64 = 3.0;
const PEAK_MEMORY_SECONDS: f64 = 5.0;
/// A site that few windows have met is left alone: it would pay only the debts of one sign.
const MIN_MEETINGS: u8 = 8;
const MAX_CORRECTION: f64 = 0.5;
/// 2^32 over the golden ratio. Its multiples spread the rounding evenly over a window.
const GOLDEN_STRIDE: u32 = 0x9E37_79B9;

#[derive(Default, Clone, Copy)]
pub struct Calibration {
    /// Launches that no weight stands for yet. Negative if the weights are ahead.
    debt: f64,
    recent_launches: f64,
    peak_weight: f64,
    /// Reviews that had a window of the site.
    meetings: u8,
    /// As of the latest launch, so that all nodes of a graph get the same.
    correction: f64,
}

impl Calibration {
    /// `tally` is of the last `seconds` of activity.
    pub fn review(&mut self, tally: Tally, seconds: f64) {
        let (launches, weight) = (f64::from(tally.launches), f64::from(tally.weight));
        self.debt += launches - weight;
        self.recent_launches = self.recent_launches * (-seconds / HORIZON_SECONDS).exp() + launches;
        self.peak_weight = weight.max(self.peak_weight * (-seconds / PEAK_MEMORY_SECONDS).exp());
        self.meetings = self.meetings.saturating_add((tally.weight > 0).into());
    }

    /// The weight of an operation whose launch was drawn with `nominal`. The launch's first
    /// operation pays for all.
    pub fn weigh(&mut self, nominal: u32, correlation: u32, is_first: bool) -> u32 {
        if nominal == 1 || self.meetings < MIN_MEETINGS {
            return nominal;
        }
        if is_first {
            let spread = self.recent_launches.max(MIN_SPREAD * self.peak_weight);
            self.correction = (self.debt / spread.max(1.0)).clamp(-MAX_CORRECTION, MAX_CORRECTION);
        }
        let dither = f64::from(correlation.wrapping_mul(GOLDEN_STRIDE)) / 2f64.powi(32);
        let weight = (f64::from(nominal) * (1.0 + self.correction) + dither) as u32;
        if is_first {
            self.debt -= f64::from(weight) - f64::from(nominal);
        }
        weight
    }
}
