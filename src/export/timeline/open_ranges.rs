//! Which push/pop ranges a thread had open at a given time.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use crate::model::{Interval, MAX_PATH_DEPTH, ProcessId, Range, RangeKind};

struct Node {
    time: Interval,
    /// The position in the profile's ranges.
    range: usize,
    /// The latest earlier node that was open when this one began.
    outer: Option<usize>,
}

pub struct OpenRanges {
    /// Each thread's ranges by start.
    threads: BTreeMap<(ProcessId, u32), Vec<Node>>,
}

impl OpenRanges {
    pub fn new(ranges: &[Range]) -> Self {
        let mut threads = BTreeMap::<_, Vec<Node>>::new();
        for (position, range) in ranges.iter().enumerate() {
            if range.kind == RangeKind::PushPop {
                let nodes = threads.entry((range.process, range.thread)).or_default();
                nodes.push(Node {
                    time: range.time,
                    range: position,
                    outer: None,
                });
            }
        }
        for nodes in threads.values_mut() {
            nodes.sort_by_key(|node| (node.time.start_ns, Reverse(node.time.duration_ns)));
            let mut open: Vec<(usize, u64)> = Vec::new();
            for (position, node) in nodes.iter_mut().enumerate() {
                while open.pop_if(|it| it.1 <= node.time.start_ns).is_some() {}
                node.outer = open.last().map(|it| it.0);
                open.push((position, node.time.end_ns()));
            }
        }
        Self { threads }
    }

    /// Those of a process's threads that have ranges.
    pub fn threads(&self, process: ProcessId) -> impl Iterator<Item = u32> {
        let threads = self.threads.range((process, 0)..=(process, u32::MAX));
        threads.map(|(&(_, thread), _)| thread)
    }

    /// Positions in the profile's ranges, outermost first.
    pub fn at(&self, process: ProcessId, thread: u32, time_ns: u64) -> Vec<usize> {
        let Some(nodes) = self.threads.get(&(process, thread)) else {
            return Vec::new();
        };
        let begun = nodes.partition_point(|node| node.time.start_ns <= time_ns);
        let mut open: Vec<_> = std::iter::successors(begun.checked_sub(1), |&it| nodes[it].outer)
            .take(MAX_PATH_DEPTH as usize)
            .filter(|&it| time_ns < nodes[it].time.end_ns())
            .map(|it| nodes[it].range)
            .collect();
        open.reverse();
        open
    }
}
