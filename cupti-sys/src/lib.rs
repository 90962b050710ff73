//! CUPTI, loaded at run time. One binding serves CUDA 11.8 to 13, because it reads only the
//! record fields and uses only the ids that all those versions share.

#![cfg_attr(
    not(test),
    deny(clippy::unwrap_used, clippy::expect_used, clippy::panic)
)]

pub mod callback;
pub mod driver_api;
mod library;
pub mod pc_sampling;
pub mod record;

pub use library::{
    BufferCompleted, BufferRequested, CallError, Callback, Cupti, Flush, HOST_PINNED_ATTRIBUTE,
    LoadError, Subscriber, Version, result,
};

/// What to give `pip install` for the CUPTI that fits a driver's major CUDA version.
pub fn wheel_for(cuda_major: Option<u32>) -> &'static str {
    match cuda_major {
        Some(11) => "nvidia-cuda-cupti-cu11",
        Some(12) => "nvidia-cuda-cupti-cu12",
        _ => "'nvidia-cuda-cupti==13.*'",
    }
}
