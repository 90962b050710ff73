//! Timed calls and ranges, on their way from the program's threads to the worker.

mod event;
mod extras;
mod queue;

pub use event::{Call, Event, Opening};
pub use extras::{Extra, Extras, Value};
pub use queue::{ChunkPool, Consumer, Producer, QueueHead};
