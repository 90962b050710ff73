//! The tool side of NVTX 2 and 3: the tables that a tool fills in, and what its hooks are given.

pub mod attributes;
pub mod injection;
pub mod payload;
