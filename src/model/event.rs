//! What happened, and when.

use super::{ApiKind, PathId, ProcessId, RangeKind, ShapeId, StackId, TextId};

/// Nanoseconds since the Unix epoch, as far as the input tells.
#[derive(Debug, Default, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Interval {
    pub start_ns: u64,
    pub duration_ns: u64,
}

impl Interval {
    pub fn end_ns(self) -> u64 {
        self.start_ns.saturating_add(self.duration_ns)
    }
}

/// Who launched something.
#[derive(Debug, Default, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Context {
    /// The push/pop ranges open at launch, then for a graph node those opened during its capture.
    pub path: PathId,
    pub stack: StackId,
    /// A path of one entry: the start/end range that began last among those open in the process.
    pub span: PathId,
    /// The path begins with the ranges of another thread, which was waiting in `backward()`.
    pub inherited: bool,
    /// The path is not known. Work launched outside all ranges is not unattributed.
    pub unattributed: bool,
}

/// Where an operation ran, by CUPTI's ids, which mean something only within a process.
#[derive(Debug, Default, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Queue {
    pub device: u32,
    pub cuda_context: u32,
    pub stream: u32,
    /// The executable graph; 0 for eager work.
    pub graph: u32,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Sampling {
    /// How many operations this one stands for; at least 1.
    pub weight: u32,
    /// The sampling window, counted through the process's life. Meaningless at weight 1.
    pub window: u32,
}

impl Sampling {
    /// The operation stands for itself.
    pub const EXACT: Self = Self {
        weight: 1,
        window: 0,
    };
}

/// A kernel, copy, memset or whole graph on the GPU.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Operation {
    pub process: ProcessId,
    pub shape: ShapeId,
    pub context: Context,
    pub queue: Queue,
    /// `None` if CUPTI gave no valid time. The operation still counts.
    pub time: Option<Interval>,
    /// The launching call's id. All nodes of one graph launch share it.
    pub correlation: u32,
    /// The low half of CUPTI's graph node id; the high half is the queue's graph.
    pub graph_node: u32,
    pub sampling: Sampling,
}

/// A driver or runtime call.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Call {
    pub process: ProcessId,
    /// The operating system's id.
    pub thread: u32,
    pub name: TextId,
    /// `Unspecified` for a call that neither launches work nor waits for it.
    pub kind: ApiKind,
    /// 0 for success.
    pub result: u32,
    /// It added a node to a graph under capture, so no operation follows from it.
    pub captured: bool,
    pub context: Context,
    pub time: Interval,
    pub correlation: u32,
}

/// An NVTX range or mark.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Range {
    pub process: ProcessId,
    pub kind: RangeKind,
    /// As the program gave it, never grouped.
    pub name: TextId,
    /// Empty for the default domain.
    pub domain: TextId,
    pub category: u32,
    /// ARGB.
    pub color: Option<u32>,
    pub thread: u32,
    /// The thread that closed it, which is usually `thread`.
    pub end_thread: u32,
    /// It was never closed, and ends where its thread or process did.
    pub unclosed: bool,
    pub time: Interval,
}

#[derive(Debug, Clone, PartialEq)]
pub struct PayloadField {
    /// Empty for the plain payload of an event's attributes.
    pub name: TextId,
    pub value: PayloadValue,
}

pub use warplight_proto::v1::payload_field::Value as PayloadValue;
