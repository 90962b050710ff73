//! End-to-end tests, one module per subject.

pub mod harness;
mod simulator;
pub mod tools;
