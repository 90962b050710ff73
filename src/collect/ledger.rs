//! The sums of one agent's operations, until they are handed on.

use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use rustc_hash::FxHashMap;
use warplight_proto::v1::Frame;

use super::labels::{self, shorten};
use super::metrics::{ClientId, Traffic};
use super::recent::{Recent, Sum, Tick};
use super::{Node, lock, unix_ns};
use crate::error::Result;
use crate::model::{
    Catalog, Interval, Operation, PathId, ProcessId, Profile, ShapeId, Sink, Wants, pattern_of,
};
use crate::names::shown_path;
use crate::read::FrameDecoder;
use crate::report::{Group, Key};

const KEYS: [Key; 5] = [Key::Stack, Key::Range, Key::Kernel, Key::Span, Key::Device];
const TICK: Duration = Duration::from_secs(1);
/// Sums are handed on early when they have this many groups.
const MAX_GROUPS: usize = 32 << 10;
/// A catalog larger than this is replaced when the next segment starts.
const MAX_CATALOG_BYTES: usize = 4 << 20;
const MAX_TEXT_BYTES: usize = 64 << 10;
const MAX_CACHED_NAMES: usize = 16 << 10;
const NO_RANGE: &str = "[no range]";

pub struct Ledger<'a> {
    node: &'a Node,
    id: ClientId,
    local_pid: Option<u32>,
    book: Book,
    fresh: Fresh,
    recent: Recent,
    last_tick: Instant,
    unpushed: FxHashMap<Group, Sum>,
    last_push: (Instant, SystemTime),
}

/// All that depends on one catalog's ids.
struct Book {
    profile: Profile,
    process: ProcessId,
    decoder: FrameDecoder,
    /// What the process calls itself; `None` before its first frame.
    instance: Option<u64>,
    kernel_names: FxHashMap<ShapeId, Arc<str>>,
    range_names: FxHashMap<PathId, Arc<str>>,
    symbolized_locations: usize,
}

/// Since the last tick.
#[derive(Default)]
struct Fresh {
    sums: FxHashMap<Group, Sum>,
    traffic: Traffic,
}

impl<'a> Ledger<'a> {
    pub fn new(node: &'a Node, local_pid: Option<u32>) -> Self {
        Self {
            node,
            id: lock(&node.metrics).new_client(),
            local_pid,
            book: Book::new(),
            fresh: Fresh::default(),
            recent: Recent::default(),
            last_tick: Instant::now(),
            unpushed: FxHashMap::default(),
            last_push: (Instant::now(), SystemTime::now()),
        }
    }

    pub fn add(&mut self, frame: Frame, bytes: usize, starts_segment: bool) {
        if starts_segment && self.book.profile.catalog.footprint() > MAX_CATALOG_BYTES {
            self.tick();
            self.push();
            self.book = Book::new();
        }
        let traffic = &mut self.fresh.traffic;
        traffic.bytes += bytes as u64;
        let dropped = frame.losses.map_or(0, |losses| losses.dropped);
        traffic.dropped = traffic.dropped.saturating_add(dropped);
        // The rest is for recordings only, and some of it would pile up.
        let mut frame = Frame {
            segment: frame.segment,
            process: frame.process,
            tables: frame.tables,
            operations: frame.operations,
            ..Frame::default()
        };
        for entry in frame.tables.iter_mut().flat_map(|it| &mut it.texts) {
            let kept = labels::prefix(&entry.text, MAX_TEXT_BYTES).len();
            entry.text.truncate(kept);
        }
        let book = &mut self.book;
        if let Some(process) = &frame.process {
            book.instance = Some(process.instance);
        }
        let decoded = book
            .decoder
            .decode(frame, &mut book.profile, &mut self.fresh);
        decoded.expect("only the sink can fail, and this one does not");
    }

    pub fn settle_if_due(&mut self) {
        let push_is_due = self.last_push.0.elapsed() >= self.node.pushers.interval()
            || self.unpushed.len() > MAX_GROUPS;
        if push_is_due || self.last_tick.elapsed() >= TICK || self.fresh.sums.len() > MAX_GROUPS {
            self.tick();
        }
        if push_is_due {
            self.push();
        }
    }

    fn tick(&mut self) {
        let now = Instant::now();
        let elapsed = now - std::mem::replace(&mut self.last_tick, now);
        if self.book.instance.is_none() {
            return;
        }
        let Fresh { sums, traffic } = std::mem::take(&mut self.fresh);
        let tick = self.book.name(&sums, traffic);
        let process = self.book.profile.catalog.process(self.book.process);
        self.recent.add(&tick, elapsed);
        let status = self.recent.status(process, self.local_pid);
        lock(&self.node.metrics).add(self.id, &tick, status);
        if !self.node.pushers.is_empty() {
            for (group, sum) in sums {
                self.unpushed.entry(group).or_default().add(sum);
            }
        }
    }

    fn push(&mut self) {
        let now = (Instant::now(), SystemTime::now());
        let since = std::mem::replace(&mut self.last_push, now);
        let period = Interval {
            start_ns: unix_ns(since.1),
            duration_ns: (now.0 - since.0).as_nanos() as u64,
        };
        if self.unpushed.is_empty() {
            return;
        }
        self.book.symbolize();
        let _turn = lock(&self.node.building_push);
        let instance = self.book.instance.unwrap_or_default();
        let catalog = &self.book.profile.catalog;
        let mut sums: Vec<_> = std::mem::take(&mut self.unpushed).into_iter().collect();
        let device = |(group, _): &(Group, Sum)| group.id(Key::Device) as u32;
        sums.sort_unstable_by_key(device);
        for sums in sums.chunk_by(|a, b| device(a) == device(b)) {
            let process = catalog.process(self.book.process);
            let labels = labels::of_series(process, instance, device(&sums[0]));
            self.node.pushers.push(&labels, sums, catalog, period);
        }
    }
}

impl Drop for Ledger<'_> {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            self.tick();
            self.push();
        }
        lock(&self.node.metrics).remove_client(self.id);
    }
}

impl Book {
    fn new() -> Self {
        let mut profile = Profile::default();
        let process = profile.catalog.intern_process(0);
        Self {
            profile,
            process,
            decoder: FrameDecoder::new(process),
            instance: None,
            kernel_names: FxHashMap::default(),
            range_names: FxHashMap::default(),
            symbolized_locations: 0,
        }
    }

    fn name(&mut self, sums: &FxHashMap<Group, Sum>, traffic: Traffic) -> Tick {
        if self.kernel_names.len() + self.range_names.len() > MAX_CACHED_NAMES {
            self.kernel_names.clear();
            self.range_names.clear();
        }
        let catalog = &self.profile.catalog;
        let mut shapes = FxHashMap::<ShapeId, Sum>::default();
        let mut paths = FxHashMap::<PathId, Sum>::default();
        let mut devices = FxHashMap::<u32, Sum>::default();
        for (group, &sum) in sums {
            shapes.entry(group.shape).or_default().add(sum);
            paths.entry(group.path).or_default().add(sum);
            let device = group.id(Key::Device) as u32;
            devices.entry(device).or_default().add(sum);
        }
        let kernels = shapes.into_iter().map(|(shape, sum)| {
            let name = self.kernel_names.entry(shape);
            let name = name.or_insert_with(|| shorten(&catalog.operation_name(shape)).into());
            (Arc::clone(name), sum)
        });
        let ranges = paths.into_iter().map(|(path, sum)| {
            let name = self.range_names.entry(path);
            let name = name.or_insert_with(|| range_name(catalog, path).into());
            (Arc::clone(name), sum)
        });
        let process = catalog.process(self.process);
        let gpus = devices.into_iter();
        let gpus = gpus.map(|(device, sum)| (labels::gpu(process, device).into(), sum));
        Tick {
            service: labels::service(process).into(),
            gpus: gpus.collect(),
            ranges: ranges.collect(),
            kernels: kernels.collect(),
            traffic,
        }
    }

    /// Symbol tables are slow to read, so only when there are new frames.
    fn symbolize(&mut self) {
        let catalog = &mut self.profile.catalog;
        let locations = catalog.locations().count();
        if std::mem::replace(&mut self.symbolized_locations, locations) != locations {
            catalog.origin_ns = catalog.process(self.process).start_ns;
            crate::symbols::complete(catalog);
        }
    }
}

/// Every number becomes `#`, so that a name stays the same from step to step.
fn range_name(catalog: &Catalog, path: PathId) -> String {
    if path == PathId::ROOT {
        return NO_RANGE.to_owned();
    }
    let name = shown_path(&catalog.path_names(path));
    shorten(&pattern_of(&name).unwrap_or(name))
}

impl Sink for Fresh {
    fn wants(&self) -> Wants {
        Wants::SUMMARY
    }

    fn operation(&mut self, _: &Catalog, operation: &Operation) -> Result<()> {
        let count = u64::from(operation.sampling.weight);
        let duration_ns = operation.time.unwrap_or_default().duration_ns;
        let sum = self.sums.entry(Group::of(operation, &KEYS)).or_default();
        sum.add(Sum {
            count,
            total_ns: duration_ns.saturating_mul(count),
        });
        self.traffic.seen += 1;
        self.traffic.estimated = self.traffic.estimated.saturating_add(count);
        self.traffic.invalid_time += u64::from(operation.time.is_none());
        self.traffic.unattributed += u64::from(operation.context.unattributed);
        Ok(())
    }
}
