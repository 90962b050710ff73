//! CPython's frames, read from its own structures by a table of offsets for each version.

mod backward;
mod interpreter;
mod layout;
mod line_table;
mod text;
mod walker;

pub use backward::PythonThread;
pub use interpreter::{look_in, take_note};
pub use walker::{PythonFrame, PythonWalker};
