//! Why a GPU is not sampled, and what the user can do about it.

use cupti_sys::{CallError, result};
use parking_lot::Mutex;

use crate::log;

/// A program may create contexts without end.
const MAX_MESSAGES: usize = 16;

#[derive(Debug, thiserror::Error)]
pub enum Refusal {
    #[error("this CUPTI is too old; set WARPLIGHT_CUPTI to one from CUDA 12.4 or later")]
    OldCupti,
    #[error("the CUDA driver did not describe the GPU; run `warplight doctor`")]
    NoDriver,
    #[error("no thread could be started for it; raise the process limit")]
    NoThread,
    #[error("tracing could not be started first; run `warplight doctor`")]
    NoTracing,
    #[error(
        "another process or context under Warplight has its performance counters; set \
         WARPLIGHT_PC_SAMPLING for only one on each GPU"
    )]
    Claimed,
    #[error(
        "another tool holds its performance counters; pause DCGM with `dcgmi profile --pause`, \
         or end Nsight Compute or the other profiler"
    )]
    Busy,
    #[error(
        "this user may not read performance counters; run as root or with CAP_SYS_ADMIN, or load \
         the nvidia module with NVreg_RestrictProfilingToAdminUsers=0"
    )]
    Forbidden,
    #[error(
        "the hardware buffer has filled, from which CUPTI does not recover; raise \
         PARCAGPU_SAMPLING_FACTOR or PARCAGPU_PC_HW_BUFFER_MB"
    )]
    BufferFull,
    #[error(
        "{0}; keep libnvperf_host.so and libnvperf_target.so beside CUPTI, and use a CUPTI that \
         supports this GPU and driver"
    )]
    Failed(CallError),
    /// CUPTI shuts itself down, with no callback, if the first launch finds the counters taken.
    #[error(
        "{0}, and tracing may have ended too; see that no other tool, such as DCGM, takes the \
         performance counters just as sampling starts"
    )]
    Broken(CallError),
}

impl From<CallError> for Refusal {
    fn from(error: CallError) -> Self {
        match error.code {
            result::HARDWARE_BUSY => Self::Busy,
            result::INSUFFICIENT_PRIVILEGES
            | result::VIRTUALIZED_DEVICE_INSUFFICIENT_PRIVILEGES => Self::Forbidden,
            _ => Self::Failed(error),
        }
    }
}

impl Refusal {
    pub fn of_read(error: CallError) -> Self {
        match error.code {
            result::OUT_OF_MEMORY => Self::BufferFull,
            result::UNKNOWN => Self::Broken(error),
            _ => error.into(),
        }
    }

    pub fn message(&self, device: Option<u32>) -> String {
        match device {
            Some(device) => format!("PC sampling is off on GPU {device}: {self}"),
            None => format!("PC sampling is off: {self}"),
        }
    }
}

/// Says each thing once.
#[derive(Default)]
pub struct Refusals(Mutex<Vec<String>>);

impl Refusals {
    pub fn report(&self, refusal: &Refusal, device: Option<u32>) {
        // A lack of permission is the same for every GPU.
        let message = refusal.message(device.filter(|_| !matches!(refusal, Refusal::Forbidden)));
        let mut said = self.0.lock();
        if said.len() < MAX_MESSAGES && !said.contains(&message) {
            said.push(message.clone());
            drop(said);
            log::problem(message);
        }
    }
}
