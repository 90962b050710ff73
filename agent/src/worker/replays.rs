//! Catches the false times that a forced flush can give to graph nodes.
//!
//! With many threads building graphs, CUPTI 12.9 can lose track of a launch. A forced flush then
//! completes its records from whichever replay came last, and a 50 µs kernel lasts for seconds.
//! Launches of one executable graph never overlap, which gives such a record away.

use cupti_sys::Flush;
use cupti_sys::record::Operation;
use rustc_hash::FxHashMap;

const MAX_GRAPHS: usize = 16_384;
/// Far more than the error of CUPTI's conversion between clocks.
const SLACK_NS: u64 = 10_000_000;

/// By graph, the correlation id and a start time of the latest launch that came in the usual way.
#[derive(Default)]
pub struct Replays(FxHashMap<u32, (u32, u64)>);

impl Replays {
    /// Whether a graph node's valid-looking time can be true.
    #[inline]
    pub fn admit(&mut self, node: &Operation, flush: Flush) -> bool {
        let latest = self.0.get(&node.graph);
        let lead = latest.map(|(correlation, _)| correlation.wrapping_sub(node.correlation) as i32);
        if flush == Flush::Forced {
            let later = latest.filter(|_| lead > Some(0));
            return later.is_none_or(|(_, start)| node.end < start.saturating_add(SLACK_NS));
        }
        if lead < Some(0) {
            if self.0.len() >= MAX_GRAPHS {
                self.0.clear();
            }
            self.0.insert(node.graph, (node.correlation, node.start));
        }
        true
    }
}

#[cfg(test)]
mod tests {
    use cupti_sys::record::Work;

    use super::*;

    const SECOND: u64 = 1_000_000_000;

    fn node(correlation: u32, start: u64, end: u64) -> Operation {
        let work = Work::Memset {
            bytes: 1,
            value: 0,
            memory: 0,
        };
        Operation {
            start,
            end,
            device: 0,
            context: 1,
            stream: 7,
            correlation,
            graph_node: 2 << 32,
            graph: 2,
            work,
        }
    }

    #[test]
    fn a_forced_record_may_not_outlast_the_start_of_a_later_launch() {
        let mut replays = Replays::default();
        assert!(replays.admit(&node(5, 2 * SECOND, 2 * SECOND + 50), Flush::Finished));
        for earlier in [4, u32::MAX] {
            assert!(!replays.admit(&node(earlier, SECOND, 3 * SECOND), Flush::Forced));
            assert!(replays.admit(&node(earlier, SECOND, 2 * SECOND), Flush::Forced));
        }
        assert!(replays.admit(&node(6, 3 * SECOND, 9 * SECOND), Flush::Forced));
    }
}
