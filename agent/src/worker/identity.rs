//! What a recording says of its process.

use cupti_sys::record;
use warplight_proto::v1::{self, Device, Process};

use super::labels;
use crate::cuda::{Subscription, versions};
use crate::os;
use crate::settings::{self, Mode, Settings};

const RANK_VARIABLES: [&str; 5] = [
    "RANK",
    "OMPI_COMM_WORLD_RANK",
    "PMIX_RANK",
    "PMI_RANK",
    "SLURM_PROCID",
];
const MAX_DEVICES: usize = 256;

pub struct Identity {
    process: Process,
    changed: bool,
    has_asked_nccl: bool,
}

impl Identity {
    pub fn new(settings: &Settings) -> Self {
        let executable = std::env::current_exe().unwrap_or_default();
        let mode = if settings.mode == Mode::Trace {
            v1::Mode::Trace
        } else {
            v1::Mode::Sample
        };
        let process = Process {
            pid: std::process::id(),
            host: os::host_name(),
            name: executable
                .file_name()
                .unwrap_or_default()
                .to_string_lossy()
                .into(),
            instance: os::random(),
            start_ns: os::now_ns(),
            mode: mode.into(),
            agent_version: env!("CARGO_PKG_VERSION").into(),
            rank: RANK_VARIABLES
                .into_iter()
                .find_map(|name| settings::text(name)?.parse().ok()),
            labels: labels::find(),
            pc_sampling: settings.pc.as_ref().map_or(0, |pc| pc.mode().into()),
            ..Process::default()
        };
        Self {
            process,
            changed: true,
            has_asked_nccl: false,
        }
    }

    pub fn process(&self) -> Process {
        self.process.clone()
    }

    pub fn file_stem(&self) -> String {
        let Process {
            host,
            pid,
            instance,
            ..
        } = &self.process;
        let host = host.replace(|it: char| !it.is_ascii_alphanumeric() && it != '-', "_");
        format!("{host}-{pid}-{instance:016x}")
    }

    pub fn note_cupti(&mut self, subscription: &Subscription) {
        if self.process.cupti_path.is_empty() {
            self.process.cupti_path = subscription.path.to_string_lossy().into();
            self.process.cupti_version = subscription.version.0;
            if let Some(versions) = versions::at_attach() {
                self.process.driver_version = versions.driver.clone().unwrap_or_default();
                self.process.cuda_runtime_major = versions.runtime_major.unwrap_or(0);
            }
            self.changed = true;
        }
    }

    /// NCCL may be loaded at any time before its first kernel. Looking for it takes the loader's
    /// locks, so that is done once.
    pub fn note_names(&mut self, names: &[v1::Text]) {
        let is_collective = |it: &v1::Text| it.text.contains("nccl") && it.text.contains("Kernel");
        if !self.has_asked_nccl && names.iter().any(is_collective) {
            self.has_asked_nccl = true;
            self.process.nccl_version = versions::nccl().unwrap_or(0);
            self.changed = true;
        }
    }

    pub fn note_device(&mut self, device: &record::Device, name: &[u8]) {
        let devices = &mut self.process.devices;
        if devices.len() < MAX_DEVICES && devices.iter().all(|known| known.id != device.id) {
            let [compute_major, compute_minor] = device.compute;
            devices.push(Device {
                id: device.id,
                name: String::from_utf8_lossy(name).into(),
                uuid: device.uuid.to_vec(),
                multiprocessors: device.multiprocessors,
                memory_bytes: device.memory_bytes,
                compute_major,
                compute_minor,
            });
            self.changed = true;
        }
    }

    /// The message, if it has changed or is wanted anyway.
    pub fn take(&mut self, anyway: bool) -> Option<Process> {
        (std::mem::take(&mut self.changed) || anyway).then(|| self.process())
    }
}
