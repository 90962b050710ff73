//! Runs the programs in `tests/programs/` on the simulated CUDA in `tests/sim/`, under the real agent.

pub mod compile;
mod cuda;
pub mod elf;
mod launch;
pub mod nsys;
mod outcome;
mod release;
pub mod stream;
pub mod synthetic;

pub use cuda::Cuda;
pub use launch::{Launch, Loading, Running, agent_path, warplight};
pub use outcome::{Lost, Outcome, Report, Row, counts};
pub use release::Arch;
