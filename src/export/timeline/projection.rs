//! Projects ranges onto a stream: each becomes a slice over the operations launched within it.
//!
//! An operation's own path decides which ranges it is in, as it does in a report, so that ranges
//! from a graph's capture and from the thread that called `backward()` appear too. The host's
//! ranges only tell one `step` from the next, and give back the numbers that grouping took.

use super::open_ranges::OpenRanges;
use super::{Events, Item, Slice};
use crate::model::{Catalog, Interval, Operation, PathId, pattern_of};

pub struct Projector<'a> {
    events: &'a Events,
    catalog: &'a Catalog,
    open_ranges: OpenRanges,
}

/// One range of a path, on one occasion.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Level {
    path: PathId,
    host_range: Option<usize>,
    /// For a range that the host did not have open: the graph launch that replayed it.
    replay: Option<u32>,
}

impl<'a> Projector<'a> {
    pub fn new(events: &'a Events, catalog: &'a Catalog) -> Self {
        Self {
            events,
            catalog,
            open_ranges: OpenRanges::new(&events.ranges),
        }
    }

    /// Slices that nest, in order of start, for a stream's sorted operations. A range whose work is
    /// interrupted by that of another gives a slice for each stretch.
    pub fn project(&self, operations: &[Slice]) -> Vec<Slice> {
        let mut slices: Vec<Slice> = Vec::new();
        let mut open: Vec<(Level, usize)> = Vec::new();
        for &Slice { time, item } in operations {
            let Item::Operation(operation) = item else {
                continue;
            };
            let levels = self.levels(&self.events.operations[operation]);
            let pairs = open.iter().zip(&levels);
            let shared = pairs.take_while(|((old, _), new)| old == *new).count();
            for (_, slice) in open.drain(shared..) {
                // Kernels can overlap; the slices above them must not.
                let closed = &mut slices[slice].time;
                closed.duration_ns = closed.duration_ns.min(time.start_ns - closed.start_ns);
            }
            for &(_, slice) in &open {
                let Interval {
                    start_ns,
                    duration_ns,
                } = &mut slices[slice].time;
                *duration_ns = (time.end_ns() - *start_ns).max(*duration_ns);
            }
            for &level in &levels[shared..] {
                open.push((level, slices.len()));
                let item = Item::Projected(level.path, level.host_range);
                slices.push(Slice { time, item });
            }
        }
        slices
    }

    fn levels(&self, operation: &Operation) -> Vec<Level> {
        let prefixes = self.catalog.path_prefixes(operation.context.path);
        let Some(&outermost) = prefixes.first() else {
            return Vec::new();
        };
        let host_ranges = self.host_ranges(operation, outermost);
        let mut unused = &host_ranges[..];
        let level = |path| {
            let position = unused.iter().position(|&range| self.is_named(range, path));
            let host_range = position.map(|it| unused[it]);
            unused = &unused[position.map_or(0, |it| it + 1)..];
            let replayed = host_range.is_none() && operation.queue.graph != 0;
            Level {
                path,
                host_range,
                replay: replayed.then_some(operation.correlation),
            }
        };
        prefixes.into_iter().map(level).collect()
    }

    /// The ranges that were open at an operation's launch, outermost first.
    fn host_ranges(&self, operation: &Operation, outermost: PathId) -> Vec<usize> {
        let Some(call) = self.events.launch_of(operation) else {
            return Vec::new();
        };
        let call = &self.events.calls[call];
        let open_on = |thread| {
            self.open_ranges
                .at(call.process, thread, call.time.start_ns)
        };
        let mut ranges = Vec::new();
        if operation.context.inherited {
            let threads = self.open_ranges.threads(call.process);
            let mut others = threads.filter(|&it| it != call.thread).map(open_on);
            let lent = others.find(|open| open.iter().any(|&it| self.is_named(it, outermost)));
            ranges = lent.unwrap_or_default();
        }
        ranges.extend(open_on(call.thread));
        ranges
    }

    /// Whether a host's range can be the innermost one of `path`.
    fn is_named(&self, range: usize, path: PathId) -> bool {
        let (range, node) = (&self.events.ranges[range], self.catalog.path(path));
        let pattern = || pattern_of(self.catalog.text(range.name));
        range.domain == node.domain
            && (range.name == node.name
                || pattern().is_some_and(|it| it == self.catalog.text(node.name)))
    }
}
