//! Finds the slow rank of a distributed job.
//!
//! Total GPU time cannot: the other ranks wait for the slow one inside their collectives, so all
//! totals come out equal. Instead each compute kernel is compared with itself on the other ranks.

mod text;

use std::collections::BTreeMap;

use serde::Serialize;

use super::error_bound::ErrorBound;
use super::{Aggregator, Key, Stats, Value};
use crate::error::Result;
use crate::model::{Catalog, Operation, Shape, Sink, Wants};
pub use text::{verdicts, write};

/// Healthy GPUs of one model differ by a few per cent.
const MIN_SLOWDOWN: f64 = 0.05;
/// A slow rank is this many median deviations out: about four standard deviations.
const MIN_DEVIATIONS: f64 = 6.0;
/// And this many 95% bounds of its sampling, since every rank is one more chance of a false alarm.
const MIN_ERROR_BOUNDS: f64 = 2.0;
/// Parts of the names of kernels that wait for other ranks, in lower case.
const COLLECTIVES: [&str; 7] = [
    "nccl",
    "nvshmem",
    "deep_ep::",
    "cross_device_reduce",
    "allreduce",
    "all_reduce",
    "reduce_scatter",
];

#[derive(Serialize)]
pub struct Job {
    /// The `job` label of its processes.
    job: Option<String>,
    /// Slowest first.
    slow_ranks: Vec<u32>,
    ranks: Vec<Rank>,
}

#[derive(Default, Serialize)]
struct Rank {
    rank: u32,
    host: String,
    compute_ns: u64,
    collective_ns: u64,
    /// The part of `collective_ns` beyond what the quickest rank takes for the same collectives.
    waiting_ns: u64,
    /// How much longer its kernels take than on the median rank; `None` if it shares none.
    slowdown: Option<f64>,
    /// The 95% bound that sampling puts on `slowdown`.
    slowdown_error: f64,
    /// The kernel that lost the most time.
    worst_kernel: Option<String>,
}

/// A rank's kernels against the same launches at the median rank's speed.
#[derive(Default)]
struct Excess<'a> {
    expected_ns: f64,
    excess_ns: f64,
    error: ErrorBound,
    worst: Option<(f64, &'a str)>,
}

#[derive(Default)]
struct Measurements {
    hosts: BTreeMap<u32, String>,
    /// By kernel, then by rank.
    kernels: BTreeMap<String, BTreeMap<u32, Stats>>,
}

/// Give it to a reader, then call [`Comparison::finish`].
pub struct Comparison(Option<Aggregator>);

impl Comparison {
    /// It does nothing unless `keys` has the rank.
    pub fn new(keys: &[Key]) -> Self {
        let wanted = keys.contains(&Key::Rank);
        Self(wanted.then(|| Aggregator::new(&[Key::Process, Key::Kernel])))
    }

    /// The jobs that have more than one rank.
    pub fn finish(self, catalog: &Catalog) -> Vec<Job> {
        let mut jobs = BTreeMap::<Option<&String>, Measurements>::new();
        for row in self.0.into_iter().flat_map(|it| it.finish(catalog).rows) {
            if let [Value::Process(_, id), Value::Name(kernel)] = &row.values[..]
                && let process = catalog.process(*id)
                && let Some(rank) = process.rank
            {
                let job = jobs.entry(process.labels.get("job")).or_default();
                job.hosts.insert(rank, process.host.clone());
                let ranks = job.kernels.entry(kernel.clone()).or_default();
                ranks.entry(rank).or_default().merge(&row.stats);
            }
        }
        jobs.retain(|_, job| job.hosts.len() > 1);
        let jobs = jobs.into_iter().map(|(name, job)| {
            let ranks = job.compare();
            Job {
                job: name.cloned(),
                slow_ranks: slow_ranks(&ranks),
                ranks,
            }
        });
        jobs.collect()
    }
}

impl Sink for Comparison {
    fn wants(&self) -> Wants {
        Wants::SUMMARY
    }

    fn operation(&mut self, catalog: &Catalog, operation: &Operation) -> Result<()> {
        match &mut self.0 {
            Some(sums) if matches!(catalog.shape(operation.shape), Shape::Kernel(_)) => {
                sums.operation(catalog, operation)
            }
            _ => Ok(()),
        }
    }
}

impl Measurements {
    fn compare(&self) -> Vec<Rank> {
        let mut ranks = BTreeMap::<u32, (Rank, Excess)>::new();
        for (kernel, by_rank) in &self.kernels {
            let lower_case = kernel.to_lowercase();
            let is_collective = COLLECTIVES.iter().any(|part| lower_case.contains(part));
            let means: Vec<_> = by_rank.values().filter_map(Stats::mean_ns).collect();
            let quickest = means.iter().copied().fold(f64::INFINITY, f64::min);
            let usual = median(means.iter().copied()).filter(|_| means.len() > 1);
            for (&number, stats) in by_rank {
                let (rank, excess) = ranks.entry(number).or_default();
                if is_collective {
                    let waiting = stats.total_ns as f64 - launches(stats) * quickest;
                    rank.collective_ns = rank.collective_ns.saturating_add(stats.total_ns);
                    rank.waiting_ns = rank.waiting_ns.saturating_add(waiting.round() as u64);
                    continue;
                }
                rank.compute_ns = rank.compute_ns.saturating_add(stats.total_ns);
                if let Some(usual_ns) = usual {
                    excess.add(kernel, stats, usual_ns);
                }
            }
        }
        let ranks = ranks.into_iter().map(|(number, (rank, excess))| Rank {
            rank: number,
            host: self.hosts[&number].clone(),
            slowdown: (excess.expected_ns > 0.0).then(|| excess.excess_ns / excess.expected_ns),
            slowdown_error: excess.error.half_width() as f64 / excess.expected_ns.max(1.0),
            worst_kernel: excess.worst.map(|(_, kernel)| kernel.to_owned()),
            ..rank
        });
        ranks.collect()
    }
}

impl<'a> Excess<'a> {
    fn add(&mut self, kernel: &'a str, stats: &Stats, usual_ns: f64) {
        let expected_ns = launches(stats) * usual_ns;
        let excess_ns = stats.total_ns as f64 - expected_ns;
        self.expected_ns += expected_ns;
        self.excess_ns += excess_ns;
        // Only the mean is uncertain: seeing more or fewer launches changes both sides alike.
        let mean_ns = stats.mean_ns().unwrap_or(0.0);
        let error = stats.total_error.less(mean_ns, &stats.count_error);
        self.error.merge(&error);
        if excess_ns >= self.worst.map_or(1.0, |(most, _)| most) {
            self.worst = Some((excess_ns, kernel));
        }
    }
}

/// Those that took any time.
fn launches(stats: &Stats) -> f64 {
    let mean_ns = stats.mean_ns().filter(|&mean| mean > 0.0);
    mean_ns.map_or(0.0, |mean| stats.total_ns as f64 / mean)
}

fn slow_ranks(ranks: &[Rank]) -> Vec<u32> {
    let slowdowns = || ranks.iter().filter_map(|rank| rank.slowdown);
    let middle = median(slowdowns()).unwrap_or(0.0);
    let deviation = median(slowdowns().map(|it| (it - middle).abs())).unwrap_or(0.0);
    let threshold = MIN_SLOWDOWN.max(middle + MIN_DEVIATIONS * deviation);
    let slow = ranks.iter().filter_map(|rank| {
        let threshold = threshold.max(MIN_ERROR_BOUNDS * rank.slowdown_error);
        Some((rank.slowdown.filter(|&it| it > threshold)?, rank.rank))
    });
    let mut slow: Vec<_> = slow.collect();
    slow.sort_by(|a, b| b.0.total_cmp(&a.0));
    slow.into_iter().map(|(_, rank)| rank).collect()
}

/// The lower one, so that of two ranks the quicker sets the pace.
fn median(values: impl Iterator<Item = f64>) -> Option<f64> {
    let mut values: Vec<_> = values.collect();
    values.sort_by(f64::total_cmp);
    values.get(values.len().checked_sub(1)? / 2).copied()
}
