//! What is known once an input has been read to its end.

use std::collections::BTreeMap;

use super::{Catalog, Cubins, Mode, ProcessId};

#[derive(Default)]
pub struct Profile {
    /// Names, shapes and processes.
    pub catalog: Catalog,
    pub losses: Losses,
    /// What the profiler had to say at the time, such as why the profile is empty.
    pub notices: Vec<Notice>,
    /// What the reader found wrong with the input. `read` has already printed them.
    pub warnings: Vec<String>,
    /// Each graph launch is one operation, of [`super::Shape::Graph`].
    pub whole_graphs: bool,
    /// Rotation has deleted files that reached this far into the run.
    pub whole_from_ns: Option<u64>,
    /// Only if the sink wanted PC samples.
    pub cubins: Cubins,
}

/// What never became an event. Invalid times and unattributed work are marked on operations.
#[derive(Debug, Default, Clone, PartialEq, Eq)]
pub struct Losses {
    /// GPU operations that are known to have run.
    pub dropped: u64,
    /// Calls, ranges and marks. No GPU time goes with them.
    pub dropped_events: u64,
    /// Other irregularities by name, such as `unbalanced_pops`.
    pub anomalies: BTreeMap<String, u64>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Notice {
    pub process: ProcessId,
    pub time_ns: u64,
    pub text: String,
}

impl Profile {
    /// Whether part of a recording had to be skipped.
    pub fn damaged(&self) -> bool {
        self.losses.anomalies.contains_key(Losses::DAMAGED_BYTES)
    }

    /// Whether any process was sampled, so that sums are estimates.
    pub fn sampled(&self) -> bool {
        self.catalog
            .processes()
            .any(|(_, process)| process.mode == Mode::Sample)
    }
}

impl Losses {
    pub const DAMAGED_BYTES: &str = "damaged_bytes";

    pub fn add_anomaly(&mut self, name: &str, count: u64) {
        let total = self.anomalies.entry(name.to_owned()).or_default();
        *total = total.saturating_add(count);
    }
}
