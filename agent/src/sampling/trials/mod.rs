//! Seeded trials of the real sampler, controller and error bound against known truth.
//! `--nocapture` shows the figures.

#[allow(dead_code, reason = "the command uses the rest")]
#[path = "../../../../src/report/error_bound.rs"]
mod error_bound;
mod run;
mod workloads;

use error_bound::ErrorBound;
use run::{Conditions, KERNELS, Run};

pub mod model {
    #[derive(Clone, Copy)]
    pub struct Sampling {
        pub weight: u32,
        pub window: u32,
    }
}

const RUN_NS: u64 = 30_000_000_000;
const TRIALS: u64 = 60;
const DEFAULT_BUDGET: f64 = 0.01;
/// A bound that truly covers 95% misses more often than this in under 1% of such series.
const MAX_MISSES: u64 = 8;
/// In budgets. Levels are powers of two, and new and heavy sites cost extra.
const MAX_COST: f64 = 3.0;
/// What the launches that are traced whatever the budget add to that, for a graph of 1,000 nodes.
const HEAVY_GRAPH_COST: f64 = 0.9;

#[derive(Debug, Default)]
struct Figures {
    /// The worst over the trials, as fractions.
    total_error: f64,
    share_error: f64,
    mean_error: f64,
    mean_kernel_errors: [f64; KERNELS],
    mean_bound: f64,
    /// Trials whose bound missed the truth: for each kernel, then for the total.
    misses: [u64; KERNELS + 1],
    /// The worst, as a multiple of the budget, of the trials that can pause.
    cost: f64,
}

fn measure(step: fn(&mut Run), budget: f64) -> Figures {
    let mut figures = Figures::default();
    for seed in 0..TRIALS {
        let can_pause = seed % 3 != 0;
        let mut run = Run::new(Conditions {
            seed,
            budget,
            can_pause,
        });
        while run.now_ns < RUN_NS {
            step(&mut run);
        }
        run.collect(u64::MAX);
        figures.add(&run);
        if can_pause {
            let cost = run.cost_seconds / (run.now_ns as f64 / 1e9) / budget;
            figures.cost = figures.cost.max(cost);
        }
    }
    println!("{figures:.4?}");
    assert!(figures.mean_bound > 0.0, "nothing was left to chance");
    assert!(figures.misses.iter().all(|&misses| misses <= MAX_MISSES));
    figures
}

impl Figures {
    fn add(&mut self, run: &Run) {
        let (truth, estimate): (u64, u64) = (run.truth.iter().sum(), run.estimates.iter().sum());
        let error = estimate as f64 / truth as f64 - 1.0;
        self.total_error = self.total_error.max(error.abs());
        self.mean_error += error / TRIALS as f64;
        let mut total_bound = ErrorBound::default();
        for (kernel, bound) in run.bounds.iter().enumerate() {
            let (own_truth, own_estimate) = (run.truth[kernel], run.estimates[kernel]);
            let gap = own_estimate as f64 / estimate as f64 - own_truth as f64 / truth as f64;
            self.share_error = self.share_error.max(gap.abs());
            self.mean_kernel_errors[kernel] +=
                (own_estimate as f64 - own_truth as f64) / (own_truth.max(1) * TRIALS) as f64;
            self.misses[kernel] += u64::from(own_estimate.abs_diff(own_truth) > bound.half_width());
            total_bound.merge(bound);
        }
        self.misses[KERNELS] += u64::from(estimate.abs_diff(truth) > total_bound.half_width());
        self.mean_bound += total_bound.half_width() as f64 / truth as f64 / TRIALS as f64;
    }
}

/// Each line is a test: the workload, the budget, and any cost that it is allowed beyond the usual.
macro_rules! accurate {
    ($($name:ident: $step:expr, $budget:expr $(, $extra:expr)?;)*) => {$(
        #[test]
        fn $name() {
            let figures = measure($step, $budget);
            assert!(figures.total_error < 0.05 && figures.share_error < 0.02);
            assert!(figures.mean_error.abs() < 0.005, "the estimate is biased");
            assert!(figures.mean_kernel_errors.iter().all(|error| error.abs() < 0.03));
            assert!(figures.cost < MAX_COST $(+ $extra)?);
        }
    )*};
}

accurate! {
    // The default budget would trace all or most of these three.
    tiny_kernels_lead_each_burst: workloads::tiny_kernels_lead_each_burst, 0.008;
    graph_beside_eager_launch: workloads::graph_beside_eager_launch, 0.001;
    busy_thread_and_quiet_thread: workloads::busy_thread_and_quiet_thread, 0.004;
    steady: workloads::steady, DEFAULT_BUDGET;
    rare: workloads::rare, DEFAULT_BUDGET;
    rare_after_numbered_ranges: workloads::rare_after_numbered_ranges, DEFAULT_BUDGET;
    bursty: workloads::bursty, DEFAULT_BUDGET;
    period_of_one_block: workloads::periodic::<256>, DEFAULT_BUDGET;
    period_of_two_blocks: workloads::periodic::<512>, DEFAULT_BUDGET;
    period_of_one_draw: workloads::periodic::<8192>, DEFAULT_BUDGET;
    long_phases: workloads::periodic::<5000>, DEFAULT_BUDGET;
    phases_of_seconds: workloads::periodic::<150_000>, DEFAULT_BUDGET;
    phases_of_many_sites: workloads::phases_of_many_sites, DEFAULT_BUDGET;
    seldom_met: workloads::seldom_met, DEFAULT_BUDGET;
    short_lived_sites: workloads::short_lived_sites, DEFAULT_BUDGET;
    in_step_with_the_draw: workloads::in_step_with_the_draw, DEFAULT_BUDGET;
    long_running: workloads::long_running, DEFAULT_BUDGET;
    slowed_by_tracing: workloads::slowed_by_tracing, DEFAULT_BUDGET;
    deep_queue: workloads::deep_queue, DEFAULT_BUDGET;
    graph_decode: workloads::graph_decode, DEFAULT_BUDGET;
    long_and_short_graphs: workloads::long_and_short_graphs, DEFAULT_BUDGET, HEAVY_GRAPH_COST;
    graph_among_eager_launches: workloads::graph_among_eager_launches, DEFAULT_BUDGET, HEAVY_GRAPH_COST;
}

#[test]
fn a_burst_after_a_long_rest_is_not_traced_in_full() {
    let mut run = Run::new(Conditions {
        seed: 1,
        budget: DEFAULT_BUDGET,
        can_pause: true,
    });
    let mut cost_of_burst = |steps| {
        let before = run.cost_seconds;
        (0..steps).for_each(|_| workloads::steady(&mut run));
        run.sleep(RUN_NS);
        run.cost_seconds - before
    };
    // The first tick, of 40 steps, is traced in full.
    let in_full = 5.0 * cost_of_burst(40);
    cost_of_burst(2000);
    assert!(cost_of_burst(200) < in_full / 6.0);
}
