//! The USDT probes, as real bpftrace sees them.

mod contract;
mod pc;
mod serving;
mod shares;
mod tracer;
