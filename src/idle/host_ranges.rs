//! The longest push/pop ranges, to say what a thread was doing during a gap. A range such as
//! `load batch` launches nothing, so no operation's path holds it.

use std::cmp::Reverse;

use crate::model::{Catalog, Interval, ProcessId, Range, RangeKind, TextId};

const KEPT: usize = 1 << 14;
/// Each name that a reader hands over stays in the catalog, and names such as `step 81234` never end.
const MAX_NAMES: usize = 100_000;

struct HostRange {
    process: ProcessId,
    thread: u32,
    name: TextId,
    domain: TextId,
    time: Interval,
}

#[derive(Default)]
pub struct HostRanges {
    ranges: Vec<HostRange>,
    /// One that is shorter would not be kept.
    shortest_ns: u64,
    too_many_names: bool,
}

impl HostRanges {
    pub fn wants_more(&self) -> bool {
        !self.too_many_names
    }

    pub fn add(&mut self, range: &Range) {
        self.too_many_names |= range.name.index() > MAX_NAMES;
        if range.kind != RangeKind::PushPop || range.time.duration_ns <= self.shortest_ns {
            return;
        }
        self.ranges.push(HostRange {
            process: range.process,
            thread: range.thread,
            name: range.name,
            domain: range.domain,
            time: range.time,
        });
        if self.ranges.len() == 2 * KEPT {
            let longest_first = |range: &HostRange| Reverse(range.time.duration_ns);
            let (_, boundary, _) = self.ranges.select_nth_unstable_by_key(KEPT, longest_first);
            self.shortest_ns = boundary.time.duration_ns;
            self.ranges.truncate(KEPT);
        }
    }

    /// The ranges that `thread` had open for over half of `gap`, outermost first.
    pub fn during(
        &self,
        gap: Interval,
        process: ProcessId,
        thread: u32,
        catalog: &Catalog,
    ) -> Vec<String> {
        let covers = |range: &&HostRange| {
            let end_ns = range.time.end_ns().min(gap.end_ns());
            let shared_ns = end_ns.saturating_sub(range.time.start_ns.max(gap.start_ns));
            (range.process, range.thread) == (process, thread) && shared_ns > gap.duration_ns / 2
        };
        let mut open: Vec<_> = self.ranges.iter().filter(covers).collect();
        open.sort_by_key(|range| (range.time.start_ns, Reverse(range.time.duration_ns)));
        let name = |range: &HostRange| catalog.in_domain(range.domain, catalog.text(range.name));
        open.into_iter().map(name).collect()
    }
}
