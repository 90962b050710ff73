//! Our NVTX tool. CUPTI's own would keep every distinct range name for ever, and crashes in some
//! versions when NVTX is called before CUDA.

mod attributes;
mod events;
mod hooks;
mod naming;
mod payload;
mod spans;
mod text;

pub use hooks::install_core;
pub use naming::ObjectNames;
pub use payload::install_extension;
pub use spans::{MAX_OPEN_SPANS, OpenSpans};
