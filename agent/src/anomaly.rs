//! Counts of irregular input and of limits reached, reported in each frame by name.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

pub struct Anomaly {
    name: &'static str,
    count: AtomicU64,
}

impl Anomaly {
    #[cold]
    pub fn count(&self) {
        self.add(1);
    }

    pub fn add(&self, count: u64) {
        self.count.fetch_add(count, Relaxed);
    }
}

macro_rules! anomalies {
    ($($id:ident = $name:literal,)*) => {
        $(pub static $id: Anomaly = Anomaly { name: $name, count: AtomicU64::new(0) };)*
        static ALL: &[&Anomaly] = &[$(&$id),*];
    };
}

anomalies! {
    UNBALANCED_POP = "unbalanced_pops",
    UNMATCHED_END = "unmatched_range_ends",
    UNCLOSED_RANGE = "unclosed_ranges",
    TOO_DEEP = "ranges_too_deep",
    TOO_MANY_SPANS = "too_many_open_ranges",
    MISSING_MESSAGE = "missing_messages",
    CUT_MESSAGE = "cut_messages",
    INVALID_TEXT = "invalid_text",
    SHORT_ATTRIBUTES = "short_attributes",
    UNDECODED_PAYLOAD = "undecoded_payloads",
    TABLE_FULL = "table_overflows",
    TOO_MANY_THREADS = "too_many_threads",
    UNKNOWN_GRAPH_NODE = "unknown_graph_nodes",
    SKIPPED_PROBE = "operations_not_shown_to_a_slow_tracer",
    FORCED_FLUSH = "forced_flushes",
    SILENT_PERIOD = "periods_without_records",
    DROPPED_PC_SAMPLE = "pc_samples_dropped",
    GUEST_SESSION = "gaps_for_other_profilers",
}

/// The counts since the last call, without the zeros.
pub fn take_all() -> impl Iterator<Item = (&'static str, u64)> {
    ALL.iter()
        .map(|anomaly| (anomaly.name, anomaly.count.swap(0, Relaxed)))
        .filter(|&(_, count)| count > 0)
}
