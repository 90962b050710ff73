//! Rebuilds who launched what, for inputs that hold only timed ranges and API calls.
//!
//! A call gets the ranges that are open on its thread, and an operation gets the context of the
//! call with its correlation id. Ranges of different domains need not nest, so any open range may
//! end first. The cost is 24 bytes a range and 12 a call.

use std::cmp::Reverse;

use indexmap::IndexSet;
use rustc_hash::{FxBuildHasher, FxHashMap};

use crate::model::{
    ApiKind, Call, Catalog, Context, Interval, MAX_PATH_DEPTH, PathId, ProcessId, RangeKind,
};

/// A range's domain and raw name. They stay out of the catalog, which groups names that change.
type Labels = IndexSet<(Box<str>, Box<str>), FxBuildHasher>;

#[derive(Clone, Copy)]
struct Extent {
    start_ns: u64,
    end_ns: u64,
    label: usize,
}

/// The ranges of one thread, or the start/end ranges of one process.
#[derive(Default)]
struct Track {
    /// Latest first, once sorted.
    waiting: Vec<Extent>,
    open: Vec<Extent>,
    /// The path down to each of the first open ranges.
    paths: Vec<PathId>,
    capturing: bool,
}

/// The first stage: ranges, in any order.
#[derive(Default)]
pub struct Ranges {
    labels: Labels,
    threads: FxHashMap<(ProcessId, u32), Track>,
    spans: FxHashMap<ProcessId, Track>,
}

/// The second stage: calls, by rising start.
pub struct Calls {
    ranges: Ranges,
    launches: Launches,
}

/// The last stage, which answers for operations.
pub struct Launches {
    contexts: IndexSet<Context, FxBuildHasher>,
    /// Correlation id, process, and position in `contexts`.
    by_correlation: Vec<(u32, ProcessId, u32)>,
    any_ranges: bool,
}

impl Ranges {
    pub fn add(
        &mut self,
        (process, thread): (ProcessId, u32),
        kind: RangeKind,
        (domain, name): (&str, &str),
        time: Interval,
    ) {
        let track = match kind {
            RangeKind::PushPop => self.threads.entry((process, thread)).or_default(),
            RangeKind::StartEnd => self.spans.entry(process).or_default(),
            RangeKind::Mark | RangeKind::Unspecified => return,
        };
        track.waiting.push(Extent {
            start_ns: time.start_ns,
            end_ns: time.end_ns(),
            label: self.labels.insert_full((domain.into(), name.into())).0,
        });
    }

    pub fn finish(mut self) -> Calls {
        for track in self.threads.values_mut().chain(self.spans.values_mut()) {
            // Of two that begin together the longer is outside, and then the one listed first.
            let order = |range: &Extent| (range.start_ns, Reverse(range.end_ns));
            track.waiting.sort_by_key(order);
            track.waiting.reverse();
        }
        let launches = Launches {
            contexts: IndexSet::default(),
            by_correlation: Vec::new(),
            any_ranges: !self.labels.is_empty(),
        };
        Calls {
            ranges: self,
            launches,
        }
    }
}

impl Calls {
    /// Without ranges, calls change no operation's context.
    pub fn matter(&self) -> bool {
        self.launches.any_ranges
    }

    /// Fills in the call's `context` and `captured`.
    pub fn place(&mut self, call: &mut Call, catalog: &mut Catalog) {
        let Ranges {
            labels,
            threads,
            spans,
        } = &mut self.ranges;
        let thread = threads.entry((call.process, call.thread)).or_default();
        let name = catalog.text(call.name);
        if name.contains("StreamBeginCapture") || name.contains("StreamEndCapture") {
            thread.capturing = name.contains("Begin");
        }
        call.captured =
            thread.capturing && !matches!(call.kind, ApiKind::Unspecified | ApiKind::Synchronize);
        call.context.path = thread.path_around(call.time, labels, catalog);
        let spans = spans.get_mut(&call.process);
        if let Some(label) = spans.and_then(|spans| spans.latest_at(call.time.start_ns)) {
            let (domain, name) = &labels[label];
            call.context.span = catalog.intern_path(PathId::ROOT, domain, name);
        }
        if call.correlation != 0 {
            let context = self.launches.contexts.insert_full(call.context).0 as u32;
            let launch = (call.correlation, call.process, context);
            self.launches.by_correlation.push(launch);
        }
    }

    pub fn finish(mut self) -> Launches {
        self.launches.by_correlation.sort_unstable();
        self.launches
    }
}

impl Launches {
    pub fn context(&self, process: ProcessId, correlation: u32) -> Context {
        let found = self
            .by_correlation
            .binary_search_by_key(&(correlation, process), |launch| (launch.0, launch.1));
        match found {
            Ok(position) => self.contexts[self.by_correlation[position].2 as usize],
            Err(_) => Context {
                unattributed: self.any_ranges,
                ..Context::default()
            },
        }
    }
}

impl Track {
    fn path_around(&mut self, call: Interval, labels: &Labels, catalog: &mut Catalog) -> PathId {
        // Times rounded to microseconds can put a call's end just past that of its range.
        let middle_ns = call.start_ns.saturating_add(call.duration_ns / 2);
        if let Some(first) = self.open.iter().position(|open| open.end_ns < middle_ns) {
            self.open.retain(|open| open.end_ns >= middle_ns);
            self.paths.truncate(first);
        }
        while let Some(range) = self.waiting.pop_if(|next| next.start_ns <= call.start_ns) {
            if range.end_ns >= middle_ns && self.open.len() <= MAX_PATH_DEPTH as usize {
                self.open.push(range);
            }
        }
        let mut path = self.paths.last().copied().unwrap_or_default();
        for range in &self.open[self.paths.len()..] {
            let (domain, name) = &labels[range.label];
            path = catalog.intern_path(path, domain, name);
            self.paths.push(path);
        }
        path
    }

    /// The label of the range that began last among those still open.
    fn latest_at(&mut self, time_ns: u64) -> Option<usize> {
        while let Some(range) = self.waiting.pop_if(|next| next.start_ns <= time_ns) {
            self.open.push(range);
        }
        while self.open.pop_if(|open| open.end_ns < time_ns).is_some() {}
        self.open.last().map(|range| range.label)
    }
}

/// What a runtime or driver function does, going by its name.
pub fn api_kind(name: &str) -> ApiKind {
    let mut prefixes = ["cuda", "cu", "hip"].iter();
    let verb = prefixes.find_map(|prefix| name.strip_prefix(prefix));
    match verb.unwrap_or(name) {
        verb if verb.starts_with("GraphLaunch") => ApiKind::GraphLaunch,
        verb if verb.contains("Launch") && verb.contains("Kernel") => ApiKind::KernelLaunch,
        verb if verb.starts_with("Memcpy") => ApiKind::Copy,
        verb if verb.starts_with("Memset") => ApiKind::Memset,
        verb if verb.contains("Synchronize") => ApiKind::Synchronize,
        _ => ApiKind::Unspecified,
    }
}
