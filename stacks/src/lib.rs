//! A thread's own native and CPython stack, interned process-wide.
//!
//! Each [`StackWalker`] remembers what it has learnt about every call site and every stack, so a
//! repeated stack costs only loads and hash lookups. Whatever is new goes to the process's
//! registry, behind a lock that is never waited for without limit.
//!
//! Nothing here takes the GIL or installs a signal handler. `dl_iterate_phdr` is avoided as well:
//! its lock stays held in a forked child, and Python code that runs under it waits for the GIL,
//! which the launching thread may hold.

#![cfg_attr(
    not(test),
    deny(
        clippy::unwrap_used,
        clippy::expect_used,
        clippy::indexing_slicing,
        clippy::panic
    )
)]

mod checked_memory;
mod native;
mod python;
mod registry;
mod shortfall;
mod table;
mod thread_stack;
mod walker;

pub use python::PythonThread;
pub use registry::after_fork_in_child;
pub use shortfall::take_anomalies;
pub use table::{Frame, StackId};
pub use walker::{MAX_DEPTH, StackWalker};

/// The frames of a stack, outermost first. Empty if the registry stayed locked.
pub fn resolve(stack: StackId) -> Vec<Frame> {
    registry::lock().map_or(Vec::new(), |registry| registry.table.resolve(stack))
}

/// What the reader of a profile should be told. Each note is given once.
pub fn take_notes() -> Vec<String> {
    let notes = [python::take_note(), native::take_note()];
    notes.into_iter().flatten().collect()
}

#[cfg(test)]
#[path = "../tests/integration/toolchain.rs"]
mod toolchain;
