//! End-to-end tests, one module per subject.

mod agent;
mod export;
mod filter;
pub mod harness;
mod idle;
mod layouts;
mod read_recording;
mod record;
mod report;
mod simulator;
mod stacks;
mod symbols;
pub mod tools;
