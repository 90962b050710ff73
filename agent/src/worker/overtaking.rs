//! Catches a kernel whose time cannot be true, because work that had to wait for it ran meanwhile.
//!
//! With many threads launching and building graphs, CUPTI 12.9 now and then reports a 20 µs kernel
//! as lasting for seconds. A stream runs its kernels in order, and a graph its launches, so we keep
//! a few short kernels of each as witnesses.

use std::collections::VecDeque;

use cupti_sys::record::{Operation, Work};

/// A shorter kernel is believed.
const LONG_NS: u64 = 50_000_000;
const WITNESS_SPACING_NS: u64 = 10_000_000;
/// A dependent launch may overlap the kernel before it, so one witness proves nothing.
const WITNESSES_NEEDED: usize = 3;
const SLOTS: usize = 32;
/// Over two seconds' worth even with every slot busy.
const MAX_WITNESSES: usize = 8192;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Queue {
    Stream { context: u32, stream: u32 },
    Graph(u32),
}

impl Queue {
    fn of(kernel: &Operation) -> Self {
        match kernel.graph {
            0 => Self::Stream {
                context: kernel.context,
                stream: kernel.stream,
            },
            graph => Self::Graph(graph),
        }
    }

    /// Streams and graphs get half of the slots each, so that a flood of new graphs starves no stream.
    fn slot(self) -> usize {
        match self {
            Self::Stream { stream, .. } => stream as usize % (SLOTS / 2),
            Self::Graph(graph) => SLOTS / 2 + graph as usize % (SLOTS / 2),
        }
    }
}

struct Witness {
    queue: Queue,
    correlation: u32,
    start: u64,
    end: u64,
}

#[derive(Default)]
pub struct Overtaking {
    witnesses: VecDeque<Witness>,
    /// By slot, the earliest start of the next witness.
    due: [u64; SLOTS],
}

impl Overtaking {
    /// Whether an operation's valid-looking time can be true.
    #[inline]
    pub fn admit(&mut self, operation: &Operation) -> bool {
        if !matches!(operation.work, Work::Kernel { .. }) {
            return true;
        }
        let queue = Queue::of(operation);
        if operation.end - operation.start > LONG_NS {
            return !self.was_overtaken(operation, queue);
        }
        let due = &mut self.due[queue.slot()];
        if operation.start >= *due {
            *due = operation.start.saturating_add(WITNESS_SPACING_NS);
            if self.witnesses.len() == MAX_WITNESSES {
                self.witnesses.pop_front();
            }
            self.witnesses.push_back(Witness {
                queue,
                correlation: operation.correlation,
                start: operation.start,
                end: operation.end,
            });
        }
        true
    }

    #[cold]
    fn was_overtaken(&self, kernel: &Operation, queue: Queue) -> bool {
        let inside = self.witnesses.iter().filter(|witness| {
            witness.queue == queue
                && witness.correlation != kernel.correlation
                && kernel.start < witness.start
                && witness.end < kernel.end
        });
        inside.count() >= WITNESSES_NEEDED
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MS: u64 = 1_000_000;

    fn kernel(stream: u32, graph: u32, correlation: u32, from_ms: u64, to_ms: u64) -> Operation {
        let work = Work::Kernel {
            name: 0,
            grid: [1; 3],
            block: [1; 3],
            registers: 0,
            static_shared: 0,
            dynamic_shared: 0,
        };
        Operation {
            start: from_ms * MS,
            end: to_ms * MS,
            device: 0,
            context: 1,
            stream,
            correlation,
            graph_node: u64::from(graph) << 32,
            graph,
            work,
        }
    }

    /// A kernel each millisecond of the second second, all of one launch.
    fn after_a_busy_second(stream: u32, graph: u32) -> Overtaking {
        let mut overtaking = Overtaking::default();
        for ms in 1000..2000 {
            assert!(overtaking.admit(&kernel(stream, graph, 5, ms, ms + 1)));
        }
        overtaking
    }

    #[test]
    fn only_its_own_stream_gives_a_kernel_away() {
        let mut overtaking = after_a_busy_second(7, 0);
        assert!(!overtaking.admit(&kernel(7, 0, 1, 1500, 1551)));
        assert!(overtaking.admit(&kernel(7 + SLOTS as u32, 0, 1, 1, 3000)));
        assert!(overtaking.admit(&kernel(7, 0, 1, 1, 1000)));
        assert!(overtaking.admit(&kernel(7, 0, 1, 2000, 9000)));
    }

    #[test]
    fn a_dependent_launch_may_overlap_its_ends() {
        let mut overtaking = after_a_busy_second(7, 0);
        assert!(overtaking.admit(&kernel(7, 0, 1, 1, 1015)));
        assert!(overtaking.admit(&kernel(7, 0, 9, 1975, 9000)));
    }

    #[test]
    fn a_node_may_run_beside_those_of_its_own_launch_only() {
        let mut overtaking = after_a_busy_second(7, 3);
        assert!(overtaking.admit(&kernel(7, 3, 5, 1, 3000)));
        assert!(overtaking.admit(&kernel(7, 4, 4, 1, 3000)));
        assert!(!overtaking.admit(&kernel(8, 3, 4, 1, 3000)));
    }

    #[test]
    fn old_witnesses_are_forgotten() {
        let mut overtaking = Overtaking::default();
        for ms in (1..=2 * MAX_WITNESSES as u64).map(|step| step * 10) {
            overtaking.admit(&kernel(7, 0, 5, ms, ms + 1));
        }
        assert_eq!(overtaking.witnesses.len(), MAX_WITNESSES);
    }
}
