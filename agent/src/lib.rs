//! The library that Warplight loads into a CUDA program.
//!
//! The program's threads do little. NVTX hooks ([`nvtx`]) keep each thread's range path, and the
//! launch callback ([`cuda`]) files that path under the launch's correlation id. One [`worker`]
//! joins CUPTI's records to those paths, and hands the result to [`output`] and [`probes`].
//!
//! Nothing here may harm the host. Every table is bounded, and every C entry catches panics.

#![cfg_attr(
    not(test),
    deny(
        clippy::unwrap_used,
        clippy::expect_used,
        clippy::panic,
        clippy::indexing_slicing
    )
)]

mod anomaly;
mod container;
mod cuda;
mod entry;
mod guard;
mod guest;
mod log;
mod nvtx;
mod os;
mod output;
mod pc;
mod preload;
mod probes;
mod sampling;
mod session;
mod settings;
mod tables;
mod thread;
mod timeline;
mod worker;

// The command's error bound is compiled into the sampling trials, and looks for this.
#[cfg(test)]
use sampling::trials::model;
