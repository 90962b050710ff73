//! A thread's own native and CPython stack, interned process-wide.

use std::num::{NonZeroU32, NonZeroUsize};

/// Names one distinct stack for the life of the process.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct StackId(pub NonZeroU32);

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum Frame {
    Native {
        module: String,
        /// In hexadecimal; empty if the file has none.
        build_id: String,
        address: u64,
    },
    /// Also markers such as `[stack cut]`, which have no file.
    Python {
        function: String,
        file: String,
        line: u32,
    },
}

/// One thread's means of capturing its stack.
#[derive(Default)]
pub struct StackWalker {}

impl StackWalker {
    pub fn new() -> Self {
        Self {}
    }

    pub fn capture(&mut self) -> Option<StackId> {
        None
    }
}

/// The frames of a stack, outermost first.
pub fn resolve(_stack: StackId) -> Vec<Frame> {
    Vec::new()
}

/// What the reader of a profile should be told. Each note is given once.
pub fn take_notes() -> Vec<String> {
    Vec::new()
}

/// Captures that fell short since the last call, by name. Zero counts are left out.
pub fn take_anomalies() -> Vec<(&'static str, u64)> {
    Vec::new()
}

/// Call in the child of a fork, before anything else here.
pub fn after_fork_in_child() {}

/// A thread that runs Python.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct PythonThread(NonZeroUsize);

impl PythonThread {
    pub fn current() -> Option<Self> {
        None
    }

    /// Never 0.
    pub fn to_usize(self) -> usize {
        self.0.get()
    }

    pub fn from_usize(bits: usize) -> Option<Self> {
        NonZeroUsize::new(bits).map(Self)
    }

    pub fn is_in_backward(self) -> Option<bool> {
        None
    }
}
