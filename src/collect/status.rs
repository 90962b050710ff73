//! What a collector says of the last seconds, to `top` and at `/status`.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

/// Sent on the socket in place of a stream's header. The answer is a [`Status`] in JSON.
pub const REQUEST: &[u8; 12] = b"WARPLTOP\x01\0\0\0";

#[derive(Serialize, Deserialize)]
pub struct Status {
    pub processes: Vec<Arc<ProcessStatus>>,
}

#[derive(Serialize, Deserialize)]
pub struct ProcessStatus {
    pub pid: u32,
    /// In the collector's PID namespace, if it can be seen from there.
    pub local_pid: Option<u32>,
    pub service: String,
    /// Its pod, or else its container.
    pub place: Option<String>,
    pub rank: Option<u32>,
    pub operations_per_second: f64,
    /// The fraction of the estimated operations that was seen; `None` if there were none.
    pub coverage: Option<f64>,
    /// Since it connected.
    pub dropped: u64,
    pub gpus: Vec<Load>,
    /// The heaviest only, as are the kernels.
    pub ranges: Vec<Load>,
    pub kernels: Vec<Load>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Load {
    pub name: Arc<str>,
    /// Seconds of GPU time per second.
    pub busy: f64,
    pub operations_per_second: f64,
}
