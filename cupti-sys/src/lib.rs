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
    BufferCompleted, BufferRequested, CallError, Callback, Cupti, Flush, LoadError, Subscriber,
    Version, result,
};
