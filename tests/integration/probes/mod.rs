//! The USDT probes, as real bpftrace sees them.

mod contract;
mod serving;
mod shares;
mod tracer;
