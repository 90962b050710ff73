//! One process's load over the last seconds, as averages that fade.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use super::labels;
use super::metrics::Traffic;
use super::status::{Load, ProcessStatus};
use crate::model::Process;

/// Long enough to span several sampling windows.
const TIME_CONSTANT_SECONDS: f64 = 10.0;
const MAX_TRACKED: usize = 1024;
const MAX_SHOWN: usize = 64;
/// A name is forgotten once its operations have faded to this.
const FADED: f64 = 0.01;

/// Weighted, so under sampling an estimate.
#[derive(Default, Clone, Copy)]
pub struct Sum {
    pub count: u64,
    pub total_ns: u64,
}

impl Sum {
    pub fn add(&mut self, other: Self) {
        self.count = self.count.saturating_add(other.count);
        self.total_ns = self.total_ns.saturating_add(other.total_ns);
    }
}

/// A name may repeat.
pub type Named = Vec<(Arc<str>, Sum)>;

/// What one process sent in about a second.
pub struct Tick {
    pub service: Arc<str>,
    pub gpus: Named,
    pub ranges: Named,
    pub kernels: Named,
    pub traffic: Traffic,
}

#[derive(Default)]
pub struct Recent {
    seconds: f64,
    seen: f64,
    estimated: f64,
    dropped: u64,
    gpus: Fading,
    ranges: Fading,
    kernels: Fading,
}

/// Operations and seconds by name.
#[derive(Default)]
struct Fading(HashMap<Arc<str>, (f64, f64)>);

impl Recent {
    pub fn add(&mut self, tick: &Tick, elapsed: Duration) {
        let kept = (-elapsed.as_secs_f64() / TIME_CONSTANT_SECONDS).exp();
        self.seconds = self.seconds * kept + elapsed.as_secs_f64();
        self.seen = self.seen * kept + tick.traffic.seen as f64;
        self.estimated = self.estimated * kept + tick.traffic.estimated as f64;
        self.dropped = self.dropped.saturating_add(tick.traffic.dropped);
        self.gpus.add(&tick.gpus, kept);
        self.ranges.add(&tick.ranges, kept);
        self.kernels.add(&tick.kernels, kept);
    }

    pub fn status(&self, process: &Process, local_pid: Option<u32>) -> ProcessStatus {
        let seconds = self.seconds.max(1e-3);
        ProcessStatus {
            pid: process.pid,
            local_pid,
            service: labels::service(process),
            place: labels::place(process),
            rank: process.rank,
            operations_per_second: self.estimated / seconds,
            coverage: (self.estimated > FADED).then(|| self.seen / self.estimated),
            dropped: self.dropped,
            gpus: self.gpus.heaviest(MAX_SHOWN, seconds),
            ranges: self.ranges.heaviest(MAX_SHOWN, seconds),
            kernels: self.kernels.heaviest(MAX_SHOWN, seconds),
        }
    }
}

impl Fading {
    fn add(&mut self, sums: &Named, kept: f64) {
        self.0.retain(|_, (operations, seconds)| {
            *operations *= kept;
            *seconds *= kept;
            *operations > FADED
        });
        for (name, sum) in sums {
            let (operations, seconds) = self.0.entry(Arc::clone(name)).or_default();
            *operations += sum.count as f64;
            *seconds += sum.total_ns as f64 / 1e9;
        }
        if self.0.len() > MAX_TRACKED {
            let kept = self.heaviest(MAX_TRACKED / 2, 1.0).into_iter();
            let kept = kept.map(|it| (it.name, (it.operations_per_second, it.busy)));
            self.0 = kept.collect();
        }
    }

    fn heaviest(&self, count: usize, over_seconds: f64) -> Vec<Load> {
        let loads = self.0.iter().map(|(name, (operations, seconds))| Load {
            name: Arc::clone(name),
            busy: seconds / over_seconds,
            operations_per_second: operations / over_seconds,
        });
        let mut loads: Vec<_> = loads.collect();
        loads.sort_unstable_by(|a, b| b.busy.total_cmp(&a.busy));
        loads.truncate(count);
        loads.shrink_to_fit();
        loads
    }
}
