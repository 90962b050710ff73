//! The conventions of Nsight Systems' SQLite exports, for the reader and the exporter alike.

pub const KERNELS: &str = "CUPTI_ACTIVITY_KIND_KERNEL";
pub const COPIES: &str = "CUPTI_ACTIVITY_KIND_MEMCPY";
pub const MEMSETS: &str = "CUPTI_ACTIVITY_KIND_MEMSET";
pub const WHOLE_GRAPHS: &str = "CUPTI_ACTIVITY_KIND_GRAPH_TRACE";
/// Driver calls are here too.
pub const CALLS: &str = "CUPTI_ACTIVITY_KIND_RUNTIME";
pub const NVTX: &str = "NVTX_EVENTS";
pub const STRINGS: &str = "StringIds";

/// `eventClass` of a call.
pub mod call_class {
    pub const RUNTIME: i64 = 0;
    pub const DRIVER: i64 = 1;
}

/// `eventType` of an NVTX row.
pub mod nvtx_type {
    pub const CATEGORY_NAME: i64 = 33;
    pub const MARK: i64 = 34;
    pub const THREAD_NAME: i64 = 39;
    pub const PUSH_POP: i64 = 59;
    pub const START_END: i64 = 60;
    pub const IMPORTED_PUSH_POP: i64 = 70;
    pub const IMPORTED_START_END: i64 = 71;
    pub const DOMAIN_NAME: i64 = 75;
}

/// A `globalTid` or `globalPid`: 16 bits for the machine, then 24 each for the pid and the thread.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct GlobalId(pub i64);

impl GlobalId {
    const BITS: u32 = 24;
    pub const MAX_ID: u32 = (1 << Self::BITS) - 1;

    /// Reports compare whole ids, so all are put on one machine.
    pub fn of_process(pid: u32) -> Self {
        Self(1 << (2 * Self::BITS) | i64::from(pid & Self::MAX_ID) << Self::BITS)
    }

    pub fn with_thread(self, thread: u32) -> Self {
        Self(self.process().0 | i64::from(thread & Self::MAX_ID))
    }

    pub fn process(self) -> Self {
        Self(self.0 & !i64::from(Self::MAX_ID))
    }

    pub fn pid(self) -> u32 {
        (self.0 >> Self::BITS) as u32 & Self::MAX_ID
    }

    pub fn thread(self) -> u32 {
        self.0 as u32 & Self::MAX_ID
    }
}

/// Kinds of memory as nsys numbers them. CUPTI puts "Unknown" first.
pub const MEMORY_KINDS: [&str; 8] = [
    "Pageable",
    "Pinned",
    "Device",
    "Array",
    "Managed",
    "Device Static",
    "Managed Static",
    "Unknown",
];
const UNKNOWN_MEMORY: u32 = MEMORY_KINDS.len() as u32 - 1;

pub fn memory_to_cupti(kind: Option<i64>) -> u32 {
    let kind = kind.and_then(|kind| u32::try_from(kind).ok());
    kind.filter(|&kind| kind < UNKNOWN_MEMORY)
        .map_or(0, |kind| kind + 1)
}

pub fn memory_from_cupti(kind: u32) -> u32 {
    kind.wrapping_sub(1).min(UNKNOWN_MEMORY)
}
