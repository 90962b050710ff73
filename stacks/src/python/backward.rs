//! Asks, from another thread, whether a Python thread is waiting for PyTorch's autograd engine.
//!
//! That thread may be running or gone, so all that is read may be nonsense, and the kernel reads it.

use std::num::NonZeroUsize;

use super::interpreter::Interpreter;
use super::layout::{Chain, Layout, OBJECT_LENGTH, OBJECT_TYPE, REFERENCE_TAG, STR_STATE};
use super::text::Text;
use crate::checked_memory::{CheckedMemory, ReadError, field};

/// The functions that call the engine. The first took over from the others in PyTorch 2.3.
const ENGINE_CALLERS: [(&str, &str); 3] = [
    ("_engine_run_backward", "/torch/autograd/graph.py"),
    ("backward", "/torch/autograd/__init__.py"),
    ("grad", "/torch/autograd/__init__.py"),
];

/// A thread that runs Python. Once it has ended, a new thread may come to have the same value.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct PythonThread(NonZeroUsize);

impl PythonThread {
    /// `None` if the calling thread has no Python state, or the interpreter is not supported.
    /// The process's first call looks symbols up, which takes the loader's lock.
    pub fn current() -> Option<Self> {
        Self::from_usize(Interpreter::get()?.thread_state() as usize)
    }

    /// Never 0.
    pub fn to_usize(self) -> usize {
        self.0.get()
    }

    pub fn from_usize(bits: usize) -> Option<Self> {
        NonZeroUsize::new(bits).map(Self)
    }

    /// Whether the thread's innermost frame is PyTorch's call into the autograd engine. It makes
    /// up to ten system calls. `None` if they are refused, or the interpreter is not supported.
    pub fn is_in_backward(self) -> Option<bool> {
        match self.calls_engine(Interpreter::get()?, CheckedMemory::new()) {
            Ok(answer) => Some(answer),
            Err(ReadError::Unmapped) => Some(false),
            Err(ReadError::Refused) => None,
        }
    }

    fn calls_engine(self, python: &Interpreter, memory: CheckedMemory) -> Result<bool, ReadError> {
        let layout = &python.layout;
        let follow = |object: u64, offset| memory.word(object.wrapping_add(offset));
        let state = self.to_usize() as u64;
        let frame = match layout.chain {
            Chain::Parallel { frame, .. } | Chain::Direct { frame } => follow(state, frame)?,
            Chain::Indirect {
                c_frame, c_current, ..
            } => follow(follow(state, c_frame)?, c_current)?,
        };
        let code = follow(frame, layout.frame_code)? & !REFERENCE_TAG;
        let code = memory.bytes(code, layout.code_size as usize)?;
        if word(&code, OBJECT_TYPE) != python.code_type {
            return Ok(false);
        }
        let name = read_text(layout, memory, word(&code, layout.code_name))?;
        let Some((_, module)) = ENGINE_CALLERS.iter().find(|(caller, _)| *caller == name) else {
            return Ok(false);
        };
        Ok(read_text(layout, memory, word(&code, layout.code_file))?.ends_with(module))
    }
}

fn read_text(layout: &Layout, memory: CheckedMemory, object: u64) -> Result<String, ReadError> {
    let header = memory.bytes(object, layout.ascii_size as usize)?;
    let header = (
        word(&header, OBJECT_LENGTH),
        word(&header, STR_STATE) as u32,
    );
    match Text::locate(layout, object, header, |address| memory.word(address).ok()) {
        Some(text) => Ok(text.decode(&memory.bytes(text.address, text.byte_count)?)),
        None => Ok(String::new()),
    }
}

fn word(structure: &[u8], offset: u64) -> u64 {
    field(structure, offset as usize).map_or(0, u64::from_ne_bytes)
}
