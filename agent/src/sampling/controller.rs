//! Runs on the worker, and keeps the plan within the overhead budget.

use super::{MAX_LEVEL, Plan, Sample, Sampler, Site};
use crate::os;

/// What tracing one operation costs the program, at the high end of what an H100 shows.
const SECONDS_PER_OPERATION: f64 = 1.5e-6;
/// Smaller windows give a better estimate, and more switches of some 40 µs each.
const MAX_BLOCK_BITS: u8 = 9;
const OPERATIONS_PER_WINDOW: f64 = 2048.0;
/// A window with graphs in it stays open until their records are in. Past this many traced
/// operations for each one wanted, tracing hardly ever stops, and a thinner sample saves nothing.
const MAX_OVERRUN: f64 = 4.0;
const RATE_MEMORY_SECONDS: f64 = 1.0;
const RATIO_MEMORY_SECONDS: f64 = 5.0;
/// A site is heavy if its launches take this many times the average.
const HEAVY_FACTOR: f64 = 32.0;

pub struct Controller {
    affordable_per_second: f64,
    /// Eager launches and graph launches a second.
    launch_rates: [f64; 2],
    recent: Recent,
    sites: Vec<SiteTime>,
}

/// Sums that fade, of which only ratios are used.
#[derive(Default)]
struct Recent {
    traced: f64,
    wanted: f64,
    graph_operations: f64,
    graph_launches: f64,
    weighted_ns: f64,
    weighted_launches: f64,
}

#[derive(Default, Clone, Copy)]
struct SiteTime {
    total_ns: f64,
    launches: f64,
    last_correlation: u32,
}

impl Controller {
    pub fn new(budget: f64) -> Self {
        Self {
            affordable_per_second: budget / SECONDS_PER_OPERATION,
            launch_rates: [0.0; 2],
            recent: Recent::default(),
            sites: vec![SiteTime::default(); 1 << Site::BITS],
        }
    }

    pub fn saw_unwanted_operation(&mut self) {
        self.recent.traced += 1.0;
    }

    pub fn saw_operation(
        &mut self,
        sample: Sample,
        correlation: u32,
        in_graph: bool,
        duration_ns: u64,
    ) {
        let Some(site) = self.sites.get_mut(usize::from(sample.site.0)) else {
            return;
        };
        // A launch's records lie together.
        let launches = f64::from(u8::from(
            site.launches == 0.0 || site.last_correlation != correlation,
        ));
        let weight = f64::from(sample.weight());
        site.last_correlation = correlation;
        site.launches += launches;
        site.total_ns += duration_ns as f64;
        let recent = &mut self.recent;
        recent.traced += 1.0;
        recent.wanted += 1.0;
        recent.weighted_ns += weight * duration_ns as f64;
        recent.weighted_launches += weight * launches;
        if in_graph {
            recent.graph_operations += weight;
            recent.graph_launches += weight * launches;
        }
    }

    /// `launches` are the eager and graph launches of the last `seconds`.
    pub fn adjust(&mut self, sampler: &Sampler, launches: [u64; 2], seconds: f64, can_pause: bool) {
        let kept = (-seconds / RATE_MEMORY_SECONDS).exp();
        for (rate, count) in self.launch_rates.iter_mut().zip(launches) {
            *rate = kept * *rate + (1.0 - kept) * count as f64 / seconds;
        }
        if let Some(plan) = sampler.plan() {
            let (level, block_bits) = self.shape_after(plan, can_pause);
            if (level, block_bits) != (plan.level, plan.block_bits) {
                sampler.set_plan(Some(Plan {
                    seed: os::random() as u32,
                    level,
                    block_bits,
                }));
            }
        }
        sampler.sites.refill(seconds);
        if launches != [0; 2] {
            self.mark_heavy_sites(sampler);
            self.recent.fade((-seconds / RATIO_MEMORY_SECONDS).exp());
        }
    }

    /// A plan changes only when it is well off, so that it does not follow its own windows.
    fn shape_after(&self, plan: Plan, can_pause: bool) -> (u8, u8) {
        let [eager, graphs] = self.launch_rates;
        let operations =
            eager + graphs * ratio(self.recent.graph_operations, self.recent.graph_launches);
        let overrun = if can_pause {
            ratio(self.recent.traced, self.recent.wanted).min(MAX_OVERRUN)
        } else {
            1.0
        };
        let ideal_level = (operations * overrun / self.affordable_per_second).log2();
        let ideal_bits = (OPERATIONS_PER_WINDOW / ratio(operations, eager + graphs)).log2();
        let settle = |now: u8, ideal: f64, most: u8| {
            // An ideal that is negative or undefined becomes 0.
            let off = ideal.clamp(-1.0, most.into()) - f64::from(now);
            if (-1.0..=0.5).contains(&off) && ideal > -1.0 {
                now
            } else {
                (ideal.round() as u8).min(most)
            }
        };
        let level = settle(plan.level, ideal_level, MAX_LEVEL);
        let block_bits = if level == 0 {
            0
        } else {
            settle(plan.block_bits, ideal_bits, MAX_BLOCK_BITS)
        };
        (level, block_bits)
    }

    fn mark_heavy_sites(&mut self, sampler: &Sampler) {
        let threshold_ns =
            HEAVY_FACTOR * ratio(self.recent.weighted_ns, self.recent.weighted_launches);
        for (index, site) in self
            .sites
            .iter_mut()
            .enumerate()
            .filter(|(_, site)| site.launches > 0.0)
        {
            sampler
                .sites
                .set_heavy(index, site.total_ns > threshold_ns * site.launches);
            // Old launches fade only as new ones come, or a rare site would be forgotten.
            if site.launches > 1024.0 {
                site.total_ns /= 2.0;
                site.launches /= 2.0;
            }
        }
    }
}

impl Recent {
    fn fade(&mut self, kept: f64) {
        let Self {
            traced,
            wanted,
            graph_operations,
            graph_launches,
            weighted_ns,
            weighted_launches,
        } = self;
        for sum in [
            traced,
            wanted,
            graph_operations,
            graph_launches,
            weighted_ns,
            weighted_launches,
        ] {
            *sum *= kept;
        }
    }
}

/// 1 while there is nothing to divide by.
fn ratio(numerator: f64, denominator: f64) -> f64 {
    if denominator > 0.0 {
        numerator / denominator
    } else {
        1.0
    }
}
