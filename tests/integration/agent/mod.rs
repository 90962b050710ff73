//! The real agent, in real processes, on the simulated CUDA.

mod autograd;
mod bad_input;
mod cupti_layouts;
mod cupti_search;
mod endings;
mod faults;
mod graphs;
mod guests;
mod host_habits;
mod loading;
mod long_runs;
mod nsys_agreement;
mod nvtx;
mod nvtx_misuse;
mod nvtx_payloads;
mod operations;
mod process_shapes;
