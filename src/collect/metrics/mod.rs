//! The collector's counters, with a bound on how many series they make.

mod exposition;

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::recent::{Named, Sum, Tick};
use super::status::{ProcessStatus, Status};
use crate::terminal;
use crate::units::{count, counted};
pub use exposition::Exposition;

/// For each of GPUs, ranges and kernels.
const MAX_SERIES: usize = 500;
/// A series that has not grown for this long gives up its place.
const IDLE_LIMIT: Duration = Duration::from_secs(15 * 60);
const SWEEP_PERIOD: Duration = Duration::from_secs(60);
const OTHER: &str = "[other]";
/// Later rejections are logged ever more rarely.
const LOGGED_REJECTIONS: u64 = 16;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct ClientId(u64);

#[derive(Default, Clone, Copy)]
pub struct Traffic {
    pub bytes: u64,
    pub seen: u64,
    /// The operations that those seen stand for.
    pub estimated: u64,
    pub dropped: u64,
    pub invalid_time: u64,
    pub unattributed: u64,
}

#[derive(Default)]
pub struct Metrics {
    traffic: Traffic,
    connections: u64,
    rejections: u64,
    clients: BTreeMap<ClientId, Arc<ProcessStatus>>,
    gpus: Family,
    ranges: Family,
    kernels: Family,
}

/// Sums by service and name.
#[derive(Default)]
struct Family {
    series: HashMap<[Arc<str>; 2], (Sum, Instant)>,
    other: Sum,
    last_sweep: Option<Instant>,
}

impl Metrics {
    pub fn new_client(&mut self) -> ClientId {
        self.connections += 1;
        ClientId(self.connections)
    }

    pub fn remove_client(&mut self, id: ClientId) {
        self.clients.remove(&id);
    }

    pub fn reject(&mut self, cause: &str) {
        self.rejections += 1;
        let number = self.rejections;
        if number <= LOGGED_REJECTIONS || number.is_power_of_two() {
            terminal::note(format_args!("dropped a client ({number} so far): {cause}"));
        }
    }

    pub fn add(&mut self, id: ClientId, tick: &Tick, status: ProcessStatus) {
        self.clients.insert(id, Arc::new(status));
        self.traffic.add(tick.traffic);
        let now = Instant::now();
        self.gpus.add(&tick.service, &tick.gpus, now);
        self.ranges.add(&tick.service, &tick.ranges, now);
        self.kernels.add(&tick.service, &tick.kernels, now);
    }

    pub fn status(&self) -> Status {
        Status {
            processes: self.clients.values().cloned().collect(),
        }
    }

    pub fn farewell(&self) -> String {
        format!(
            "received {} on {}; agents dropped {}",
            counted(self.traffic.seen, "operation", "operations"),
            counted(self.connections, "connection", "connections"),
            count(self.traffic.dropped)
        )
    }
}

impl Traffic {
    fn add(&mut self, more: Self) {
        self.bytes += more.bytes;
        self.seen += more.seen;
        self.estimated = self.estimated.saturating_add(more.estimated);
        self.dropped = self.dropped.saturating_add(more.dropped);
        self.invalid_time += more.invalid_time;
        self.unattributed += more.unattributed;
    }
}

impl Family {
    fn add(&mut self, service: &Arc<str>, sums: &Named, now: Instant) {
        if now - *self.last_sweep.get_or_insert(now) > SWEEP_PERIOD {
            self.last_sweep = Some(now);
            self.series.retain(|_, (_, grew)| now - *grew < IDLE_LIMIT);
        }
        // The places that are left go to the heaviest.
        let mut sums: Vec<_> = sums.iter().collect();
        sums.sort_unstable_by_key(|(_, sum)| Reverse(sum.total_ns));
        for (name, more) in sums {
            let key = [Arc::clone(service), Arc::clone(name)];
            let has_room = self.series.len() < MAX_SERIES;
            if let Some((sum, grew)) = self.series.get_mut(&key) {
                sum.add(*more);
                *grew = now;
            } else if has_room && **name != *OTHER {
                self.series.insert(key, (*more, now));
            } else {
                self.other.add(*more);
            }
        }
    }

    fn rows(&self) -> BTreeMap<[&str; 2], Sum> {
        let series = self.series.iter();
        let named = series.map(|([service, name], (sum, _))| ([&**service, &**name], *sum));
        named.chain([([OTHER; 2], self.other)]).collect()
    }
}
