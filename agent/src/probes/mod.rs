//! USDT probes: the `parcagpu` provider, which parca-agent attaches to, and our own.

mod emitter;
pub mod pc_usdt;
mod selection;
mod usdt;

pub use emitter::Emitter;
pub use selection::{ProbeRate, ProbeSelection, RateKeeper};
pub use usdt::{has_parcagpu_tracer, has_tracer, report_error, report_launch};
