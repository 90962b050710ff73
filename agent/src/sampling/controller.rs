//! Runs on the worker, and keeps the plan within the overhead budget.

use super::ledger::Ledger;
use super::{
    MAX_LEVEL, Plan, SECONDS_PER_OPERATION, Sample, Sampler, cost_of_eager_launches, ratio,
    scramble, settle,
};
use crate::os;

/// Smaller windows give a better estimate, and more switches.
const MAX_BLOCK_BITS: u8 = 9;
const MIN_WINDOW_OPERATIONS: f64 = 64.0;
const MAX_WINDOW_OPERATIONS: f64 = 2048.0;
/// Within those limits, the budget is spent on at least this many.
const WINDOWS_PER_SECOND: f64 = 8.0;
/// A window with graphs in it stays open until their records are in. Past this many traced
/// operations for each one wanted, tracing hardly ever stops, and a thinner sample saves nothing.
const MAX_OVERRUN: f64 = 4.0;
const RATE_MEMORY_SECONDS: f64 = 1.0;
/// A longer rest buys no more tracing than one of this length.
const MAX_REST_SECONDS: f64 = 1.0;
const RATIO_MEMORY_SECONDS: f64 = 5.0;
/// What new sites may cost beyond the windows, as a part of the budget. So may heavy ones.
const SITE_SHARE: f64 = 0.5;

pub struct Controller {
    budget: f64,
    /// `None` unless the user has chosen.
    window_operations: Option<f64>,
    /// Counts the plans, from a random start.
    seed: u64,
    /// Eager launches and graph launches a second.
    launch_rates: [f64; 2],
    idle_seconds: f64,
    recent: Recent,
    ledger: Ledger,
}

/// Sums that fade, of which only ratios are used.
#[derive(Default)]
struct Recent {
    traced: f64,
    wanted: f64,
    graph_operations: f64,
    graph_launches: f64,
}

impl Controller {
    pub fn new(budget: f64, window_operations: Option<f64>) -> Self {
        Self {
            window_operations,
            ..Self::seeded(budget, os::random())
        }
    }

    pub(super) fn seeded(budget: f64, seed: u64) -> Self {
        Self {
            budget,
            window_operations: None,
            seed,
            launch_rates: [0.0; 2],
            idle_seconds: 0.0,
            recent: Recent::default(),
            ledger: Ledger::new(),
        }
    }

    pub fn saw_unwanted_operation(&mut self) {
        self.recent.traced += 1.0;
    }

    /// Returns its weight.
    pub fn saw_operation(
        &mut self,
        sample: Sample,
        correlation: u32,
        in_graph: bool,
        duration_ns: u64,
    ) -> u32 {
        let Some(entry) = self.ledger.add(sample, correlation, in_graph, duration_ns) else {
            return sample.weight();
        };
        let weight = f64::from(sample.weight());
        let recent = &mut self.recent;
        recent.traced += 1.0;
        recent.wanted += 1.0;
        if in_graph {
            recent.graph_operations += weight;
            recent.graph_launches += weight * f64::from(entry.is_first);
        }
        entry.weight
    }

    /// `launches` are the eager and graph launches of the last `seconds`.
    pub fn adjust(&mut self, sampler: &Sampler, launches: [u64; 2], seconds: f64, can_pause: bool) {
        let is_idle = launches == [0; 2];
        self.idle_seconds = if is_idle {
            self.idle_seconds + seconds
        } else {
            0.0
        };
        // A plan that followed an idle program down would trace the start of each burst in full.
        if self.idle_seconds <= MAX_REST_SECONDS {
            let kept = (-seconds / RATE_MEMORY_SECONDS).exp();
            for (rate, count) in self.launch_rates.iter_mut().zip(launches) {
                *rate = kept * *rate + (1.0 - kept) * count as f64 / seconds;
            }
        }
        if let Some(plan) = sampler.plan().filter(|_| !is_idle) {
            let (level, block_bits) = self.shape_after(plan, can_pause);
            if (level, block_bits) != (plan.level, plan.block_bits) {
                self.seed = self.seed.wrapping_add(1);
                sampler.set_plan(Some(Plan {
                    seed: scramble(self.seed),
                    level,
                    block_bits,
                }));
            }
        }
        self.ledger
            .review(&sampler.sites, seconds, is_idle, SITE_SHARE * self.budget);
        if !is_idle {
            self.recent.fade((-seconds / RATIO_MEMORY_SECONDS).exp());
        }
    }

    fn shape_after(&self, plan: Plan, can_pause: bool) -> (u8, u8) {
        let [eager, graphs] = self.launch_rates;
        let nodes = graphs * ratio(self.recent.graph_operations, self.recent.graph_launches);
        let operations = eager + nodes;
        let full_cost = cost_of_eager_launches(eager) + nodes * SECONDS_PER_OPERATION;
        let overrun = if can_pause {
            ratio(self.recent.traced, self.recent.wanted).min(MAX_OVERRUN)
        } else {
            1.0
        };
        let affordable = self.budget * ratio(operations, full_cost);
        let fitting =
            (affordable / WINDOWS_PER_SECOND).clamp(MIN_WINDOW_OPERATIONS, MAX_WINDOW_OPERATIONS);
        let window_operations = self.window_operations.unwrap_or(fitting);
        let ideal_level = (full_cost * overrun / self.budget).log2();
        let ideal_bits = (window_operations / ratio(operations, eager + graphs)).log2();
        let level = settle(plan.level, ideal_level, MAX_LEVEL);
        let block_bits = if level == 0 {
            0
        } else {
            settle(plan.block_bits, ideal_bits, MAX_BLOCK_BITS)
        };
        (level, block_bits)
    }
}

impl Recent {
    fn fade(&mut self, kept: f64) {
        let Self {
            traced,
            wanted,
            graph_operations,
            graph_launches,
        } = self;
        for sum in [traced, wanted, graph_operations, graph_launches] {
            *sum *= kept;
        }
    }
}
