//! Walks through one device's operations in order of start, and sums what lies in and between them.

use rustc_hash::FxHashMap;

use super::activity::Activity;
use super::cause::{Blame, Cause};
use super::launches::Launch;
use crate::model::{Interval, PathId, ShapeId};

/// How many gaps, and how many ranges, are listed for each device.
pub const MAX_LISTED: usize = 10;

#[derive(Clone, Copy)]
pub struct Work {
    pub start_ns: u64,
    pub end_ns: u64,
    pub correlation: u32,
    pub path: PathId,
    pub shape: ShapeId,
}

pub struct Gap {
    pub time: Interval,
    pub blame: Blame,
    /// The operation that ended it.
    pub next: Work,
    /// The thread that launched that.
    pub thread: Option<u32>,
}

#[derive(Default)]
pub struct Sweep {
    pub start_ns: u64,
    /// The operation that ends last so far.
    last: Option<Work>,
    /// The device is known to be busy from here to the end of `last`.
    busy_since_ns: u64,
    pub busy_ns: u64,
    pub activity: Activity,
    pub gap_count: u64,
    /// Longest first.
    pub gaps: Vec<Gap>,
    /// By the path of the operation that ended each gap.
    pub blame: FxHashMap<PathId, Blame>,
    /// Operations that start in time that was already swept, and may have filled gaps there.
    pub out_of_order: u64,
    pub out_of_order_ns: u64,
}

impl Sweep {
    /// From the first start to the last end.
    pub fn span_ns(&self) -> Option<u64> {
        self.last.map(|last| last.end_ns - self.start_ns)
    }

    pub fn add<'a>(&mut self, work: &Work, find_launch: impl FnOnce() -> Option<&'a Launch>) {
        if self.last.is_none() {
            (self.start_ns, self.busy_since_ns) = (work.start_ns, work.start_ns);
        }
        let swept_ns = self.last.map_or(work.start_ns, |last| last.end_ns);
        if work.start_ns > swept_ns {
            self.add_gap(swept_ns, work, find_launch);
            self.busy_since_ns = work.start_ns;
        } else if work.start_ns < self.busy_since_ns {
            self.out_of_order += 1;
            let unplaced_ns = work.end_ns.min(self.busy_since_ns) - work.start_ns;
            self.out_of_order_ns = self.out_of_order_ns.saturating_add(unplaced_ns);
        }
        if work.end_ns >= swept_ns {
            let from_ns = work.start_ns.max(swept_ns);
            self.busy_ns += work.end_ns - from_ns;
            self.activity
                .add(from_ns - self.start_ns, work.end_ns - self.start_ns);
            self.last = Some(*work);
        }
    }

    fn add_gap<'a>(
        &mut self,
        start_ns: u64,
        next: &Work,
        find_launch: impl FnOnce() -> Option<&'a Launch>,
    ) {
        let duration_ns = next.start_ns - start_ns;
        let previous = self.last.map(|last| last.correlation);
        let (blame, thread) = match next.correlation {
            0 => (Blame::all_on(Cause::Unknown, duration_ns), None),
            // A graph's first nodes can run before its launch has returned.
            id if previous == Some(id) => (Blame::all_on(Cause::Queued, duration_ns), None),
            _ => match find_launch() {
                Some(launch) => (
                    Blame::for_gap(start_ns, next.start_ns, launch),
                    Some(launch.thread),
                ),
                None => (Blame::all_on(Cause::Unknown, duration_ns), None),
            },
        };
        self.gap_count += 1;
        *self.blame.entry(next.path).or_default() += blame;

        let at_least_as_long = |gap: &Gap| gap.time.duration_ns >= duration_ns;
        if self.gaps.get(MAX_LISTED - 1).is_some_and(at_least_as_long) {
            return;
        }
        let gap = Gap {
            time: Interval {
                start_ns,
                duration_ns,
            },
            blame,
            next: *next,
            thread,
        };
        let position = self.gaps.partition_point(at_least_as_long);
        self.gaps.insert(position, gap);
        self.gaps.truncate(MAX_LISTED);
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn busy_time_is_the_union_or_the_shortfall_is_owned_up_to(
            mut intervals in prop::collection::vec((0..3000_u64, 0..200_u64), 1..40),
            sorted: bool,
        ) {
            if sorted {
                intervals.sort_by_key(|&(start_ns, _)| start_ns);
            }
            let mut sweep = Sweep::default();
            let mut instants = std::collections::BTreeSet::new();
            for (start_ns, duration_ns) in intervals {
                let end_ns = start_ns + duration_ns;
                instants.extend(start_ns..end_ns);
                let (path, shape) = Default::default();
                sweep.add(&Work { start_ns, end_ns, correlation: 0, path, shape }, || None);
            }
            let possible = sweep.busy_ns..=sweep.busy_ns + sweep.out_of_order_ns;
            prop_assert!(possible.contains(&(instants.len() as u64)));
            prop_assert!(!sorted || sweep.out_of_order == 0);
            let idle_ns: u64 = sweep.blame.values().map(Blame::total_ns).sum();
            prop_assert_eq!(Some(sweep.busy_ns + idle_ns), sweep.span_ns());
        }
    }
}
