//! What is known about one profiled process.

use std::collections::BTreeMap;

use super::{Device, Mode, ObjectKind, PcSampling};

/// A reader fills in what its input has, and leaves the rest at the default.
#[derive(Debug, Default, Clone, PartialEq)]
pub struct Process {
    pub pid: u32,
    pub host: String,
    pub name: String,
    pub start_ns: u64,
    pub mode: Mode,
    pub pc_sampling: PcSampling,
    pub agent_version: String,
    /// Empty if CUDA never started.
    pub cupti_path: String,
    pub cupti_version: u32,
    /// These three are empty or 0 if unknown.
    pub driver_version: String,
    pub cuda_runtime_major: u32,
    pub nccl_version: u32,
    pub rank: Option<u32>,
    pub labels: BTreeMap<String, String>,
    pub devices: Vec<Device>,
    /// Names of threads, streams, categories and so on.
    pub names: BTreeMap<ObjectKey, String>,
    /// Its recording has no ending: it was killed, left by `_exit` or `exec`, or still runs.
    pub unfinished: bool,
    /// Its number, from 1, among processes that agree in name, pid and host.
    pub namesake: Option<u32>,
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct ObjectKey {
    pub kind: ObjectKind,
    pub id: u64,
    /// For categories and resources; empty for the default domain.
    pub domain: String,
}

impl ObjectKey {
    /// An object of the default domain.
    pub fn new(kind: ObjectKind, id: impl Into<u64>) -> Self {
        Self {
            kind,
            id: id.into(),
            domain: String::new(),
        }
    }
}

impl Process {
    /// The name of an object of the default domain.
    pub fn name_of(&self, kind: ObjectKind, id: impl Into<u64>) -> Option<&str> {
        self.names
            .get(&ObjectKey::new(kind, id))
            .map(String::as_str)
    }

    /// Such as `python (pid 41 on node7)`.
    pub fn label(&self) -> String {
        let mut place = format!("pid {}", self.pid);
        if !self.host.is_empty() {
            place += &format!(" on {}", self.host);
        }
        if let Some(number) = self.namesake {
            place += &format!(", #{number}");
        }
        match self.name.as_str() {
            "" => place,
            name => format!("{name} ({place})"),
        }
    }
}
