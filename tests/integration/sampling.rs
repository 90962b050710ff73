//! Sample mode, end to end, against the simulator's truth. The many-trial checks of the estimator
//! and its error bound are in `agent/src/sampling/trials/`.

use std::collections::BTreeMap;

use crate::harness::{Cuda, Launch, Lost, Outcome, Report};

/// Twice the default budget gives 100 windows in this time.
const QUICK: Pace = Pace {
    seconds: 4,
    budget: "2",
};
const FULL: Pace = Pace {
    seconds: 30,
    budget: "1",
};

#[derive(Clone, Copy)]
struct Pace {
    seconds: u32,
    budget: &'static str,
}

/// A workload of `tests/programs/paced.c`, in sample mode.
pub fn paced(workload: &str, seconds: u32, speedup: u32) -> Launch {
    let launch = Launch::program("paced").arg(workload);
    let launch = launch.arg(seconds.to_string()).arg(speedup.to_string());
    // Sped up, the kernels would not fit in the time.
    let virtual_time = if speedup > 1 { "1" } else { "0" };
    let launch = launch.env("SIM_VIRTUAL_TIME", virtual_time);
    launch.env("WARPLIGHT_MODE", "sample")
}

/// How far times by name are from the truth.
#[derive(Debug)]
pub struct Gap {
    pub total_percent: f64,
    pub share_points: f64,
}

impl Gap {
    pub fn of(times: &BTreeMap<String, u64>, outcome: &Outcome) -> Self {
        let truth = outcome.truth();
        assert!(
            times.keys().all(|name| truth.contains_key(name)),
            "{times:?}"
        );
        let total = times.values().sum::<u64>().max(1) as f64;
        let true_total = truth.values().map(|&(_, ns)| ns).sum::<u64>() as f64;
        let share_gaps = truth.iter().map(|(name, &(_, ns))| {
            (*times.get(name).unwrap_or(&0) as f64 / total - ns as f64 / true_total).abs()
        });
        Self {
            total_percent: 100.0 * (total / true_total - 1.0),
            share_points: 100.0 * share_gaps.fold(0.0, f64::max),
        }
    }

    pub fn of_report(report: &Report, outcome: &Outcome) -> Self {
        let rows = report.rows.iter();
        let times = rows.map(|row| (row.label("kernel"), row.total_ns));
        Self::of(&times.collect(), outcome)
    }

    fn is_within(&self, other: &Self) -> bool {
        self.total_percent.abs() < other.total_percent && self.share_points < other.share_points
    }
}

const PROMISED: Gap = Gap {
    total_percent: 5.0,
    share_points: 2.0,
};

/// A run of a few seconds has few windows, so it may be off by twice the bound that it states.
#[track_caller]
pub fn assert_close_for_a_short_run(report: &Report, outcome: &Outcome) {
    let total: u64 = report.rows.iter().map(|row| row.total_ns).sum();
    let bounds = report
        .rows
        .iter()
        .map(|row| row.columns["total_error_ns"].as_f64().unwrap());
    let slack = 2.0 * 100.0 * bounds.sum::<f64>() / total as f64;
    let allowed = Gap {
        total_percent: slack.clamp(PROMISED.total_percent, 25.0),
        share_points: slack.clamp(PROMISED.share_points, 25.0),
    };
    let gap = Gap::of_report(report, outcome);
    assert!(gap.is_within(&allowed), "{gap:?} is beyond {allowed:?}");
}

/// The simulated 12.9 hangs if it is paused, and 13.0 falsifies graph times after a careless pause.
fn check(workload: &str, speedup: u32, pace: Pace) {
    let runs = [Cuda::V13_0, Cuda::V12_9].map(|cuda| {
        let launch = paced(workload, pace.seconds, speedup).cuda(cuda);
        let toll = if workload == "slowed" { "3000" } else { "0" };
        let launch = launch.env("SIM_TRACED_LAUNCH_NS", toll);
        // The ids wrap in every run.
        let launch = launch.env("SIM_FIRST_CORRELATION_ID", (u32::MAX - 15_000).to_string());
        (cuda, launch.env("WARPLIGHT_BUDGET", pace.budget).start())
    });
    for (cuda, outcome) in runs.map(|(cuda, running)| (cuda, running.finish())) {
        assert!(
            outcome.status.success() && outcome.stderr.is_empty(),
            "{outcome:?}"
        );
        let (report, truth) = (outcome.report("kernel"), outcome.truth());
        let gap = Gap::of_report(&report, &outcome);
        let seen = report
            .rows
            .iter()
            .map(|row| row.columns["seen"].as_u64().unwrap());
        let ran: u64 = truth.values().map(|&(count, _)| count).sum();
        let coverage = seen.sum::<u64>() as f64 / ran as f64;
        println!("{workload} on {cuda:?}: {gap:.2?}, coverage {coverage:.3}");
        assert_close_for_a_short_run(&report, &outcome);
        assert!(pace.seconds < FULL.seconds || gap.is_within(&PROMISED));
        assert!(report.estimated);
        assert!(coverage < 0.9 || (speedup == 1 && PEER_FAULTS.contains(&workload)));
        assert_eq!(report.lost, Lost::default());
        for row in &report.rows {
            let (count, total_ns) = truth[&row.label("kernel")];
            let extremes = [&row.columns["min_ns"], &row.columns["max_ns"]];
            assert_eq!(extremes, [total_ns / count; 2], "a false time in {row:?}");
        }
        if workload == "slowed" {
            assert_eq!(outcome.stdout == "paused\n", cuda == Cuda::V13_0);
        }
    }
}

/// Where keeping the first launches after each pause goes wrong. At their own pace the default
/// budget traces all of them.
pub const PEER_FAULTS: [&str; 3] = ["bursts", "graph_and_eager", "two_threads"];

macro_rules! workloads {
    ($($name:ident: $speedup:expr),*) => {$(
        mod $name {
            #[test]
            fn is_estimated_truly() {
                super::check(stringify!($name), $speedup, super::QUICK);
            }

            #[test]
            #[ignore = "takes 30 s"]
            fn is_estimated_truly_at_the_defaults() {
                super::check(stringify!($name), 1, super::FULL);
            }
        }
    )*};
}

workloads!(
    bursts: 25, graph_and_eager: 100, two_threads: 50, rare: 1, periodic: 1, long_running: 1,
    slowed: 1, deep_queue: 1, long_graphs: 1, many_threads: 1
);

#[test]
fn a_program_within_the_budget_is_counted_exactly() {
    let outcome = paced("bursts", 1, 2)
        .env("WARPLIGHT_BUDGET", "50")
        .run_cleanly();
    let gap = Gap::of_report(&outcome.report("kernel"), &outcome);
    assert_eq!((gap.total_percent, gap.share_points), (0.0, 0.0));
}

/// Tiny windows, among threads that are nearly always inside a traced launch.
fn launch_without_a_break(threads: u32) -> Outcome {
    let launch = Launch::program("launch_loop").arg((60_000 / threads).to_string());
    let outcome = launch
        .arg(threads.to_string())
        .env("WARPLIGHT_MODE", "sample")
        .env("WARPLIGHT_WINDOW", "16")
        .env("WARPLIGHT_BUDGET", "0.2")
        .env("WARPLIGHT_LOG", "info")
        .env("SIM_TRACED_LAUNCH_NS", "20000")
        .run();
    // Which CUPTI it uses, and how often it paused.
    let said = outcome.stderr.lines().count();
    assert!(outcome.status.success() && said == 2, "{outcome:?}");
    let estimate: u64 = outcome.counts("kernel").values().sum();
    assert!((45_000..75_000).contains(&estimate), "{estimate}");
    outcome
}

/// All pauses, and those on a launching thread.
pub fn pauses(outcome: &Outcome) -> (u64, u64) {
    let (_, rest) = outcome.stderr.split_once("tracing paused ").unwrap();
    let mut numbers = rest.split(' ').filter_map(|word| word.parse().ok());
    (numbers.next().unwrap(), numbers.next().unwrap())
}

#[test]
fn a_lone_thread_ends_its_windows_itself() {
    let (all, own) = pauses(&launch_without_a_break(1));
    assert!(all > 10 && own > all / 2, "{own} of {all}");
}

#[test]
fn a_pause_silences_no_thread_that_is_nearly_always_launching() {
    let (all, _) = pauses(&launch_without_a_break(2));
    assert!(all > 0);
}
