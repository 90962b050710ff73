//! End-to-end tests, one module per subject.

mod agent;
mod collect;
mod compare;
mod demo_and_doctor;
mod export;
mod export_nsys_sqlite;
mod filter;
mod formats;
mod fuzz;
pub mod harness;
mod idle;
mod install;
mod layouts;
mod pc;
mod probes;
mod ranks;
mod read_kineto;
mod read_nsys;
mod read_recording;
mod record;
mod report;
mod sampling;
mod simulator;
mod stacks;
mod symbols;
pub mod tools;
mod versions;
