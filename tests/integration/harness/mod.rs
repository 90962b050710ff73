//! Runs the programs in `tests/programs/` on the simulated CUDA in `tests/sim/`, under the real agent.

pub mod compile;
mod launch;
pub mod nsys;
mod outcome;
pub mod stream;
pub mod synthetic;

pub use compile::Cuda;
pub use launch::{Launch, Loading, Running, agent_path, warplight};
pub use outcome::{Lost, Outcome, Report, Row, counts};
