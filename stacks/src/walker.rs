//! Captures a stack: walks both kinds of frame, merges them and interns the result.
//!
//! Every call of Python's evaluation loop keeps a record on the C stack. The address of that
//! record says which native frame its Python frames stand for. Finding the loop by its symbol
//! would fail where the compiler has split it, or made it from tail calls.

use rustc_hash::FxHashMap;

use crate::native::{NativeEnd, NativeFrame, NativeWalker, Registers, Role};
use crate::python::{PythonFrame, PythonWalker};
use crate::registry::{self, Busy};
use crate::shortfall;
use crate::table::{FrameId, FrameList, StackId};
use crate::thread_stack::ThreadStack;

/// A deeper stack keeps this many of its innermost frames, under a `[stack cut]` marker.
pub const MAX_DEPTH: usize = 256;

/// One thread's means of capturing its stack. It allocates nothing until it is used.
#[derive(Default)]
pub struct StackWalker {
    epoch: u32,
    thread_stack: ThreadStack,
    native: NativeWalker,
    python: PythonWalker,
    merged: Vec<FrameId>,
    /// Part of the registry's table, and so bounded by it.
    known: FxHashMap<FrameList, StackId>,
}

impl StackWalker {
    pub fn new() -> Self {
        Self::default()
    }

    /// The caller's stack. `None`, which is counted, if a new one could not be registered in time.
    #[inline(never)]
    pub fn capture(&mut self) -> Option<StackId> {
        let registers = Registers::here();
        let captured = self.capture_from(&registers);
        if captured.is_err() {
            shortfall::MISSED.count();
        }
        captured.ok()
    }

    fn capture_from(&mut self, registers: &Registers) -> Result<StackId, Busy> {
        let stack = self.thread_stack.above(registers.stack_pointer);
        self.forget_if_stale();
        let mut end = self.native.walk(*registers, &stack)?;
        // The walk itself may have found that a library is gone.
        if self.forget_if_stale() {
            end = self.native.walk(*registers, &stack)?;
        }
        self.python.walk(&stack)?;

        // The first native frame is `capture`.
        let native = self.native.frames().get(1..).unwrap_or_default();
        merge(native, end, self.python.frames(), &mut self.merged);
        if self.merged.len() > MAX_DEPTH || end == NativeEnd::TooDeep {
            self.merged.truncate(MAX_DEPTH);
            self.merged.push(FrameId::CUT);
            shortfall::CUT.count();
        } else if end == NativeEnd::Lost {
            shortfall::INCOMPLETE.count();
        }
        self.intern()
    }

    fn forget_if_stale(&mut self) -> bool {
        let epoch = registry::epoch();
        let stale = epoch != self.epoch;
        if stale {
            *self = Self {
                epoch,
                ..Self::default()
            };
        }
        stale
    }

    fn intern(&mut self) -> Result<StackId, Busy> {
        if let Some(&id) = self.known.get(self.merged.as_slice()) {
            return Ok(id);
        }
        let Some((list, id)) = registry::lock()?.table.intern_stack(&self.merged) else {
            shortfall::OVERFLOWED.count();
            return Ok(StackId::OVERFLOW);
        };
        self.known.insert(list, id);
        Ok(id)
    }
}

/// All three lists are innermost first.
fn merge(native: &[NativeFrame], end: NativeEnd, python: &[PythonFrame], out: &mut Vec<FrameId>) {
    out.clear();
    let in_python = !python.is_empty();
    let mut python = python;
    for frame in native {
        let mut replaced = false;
        while let [inner, outer @ ..] = python
            && inner.anchor < frame.top
        {
            out.push(inner.id);
            (python, replaced) = (outer, true);
        }
        let shown = match frame.role {
            Role::Program => !replaced,
            Role::Interpreter => !in_python,
            Role::Profiling => false,
        };
        if shown {
            out.push(frame.id);
        }
    }
    match end {
        NativeEnd::Outermost => {}
        NativeEnd::Lost => out.push(FrameId::MISSING),
        NativeEnd::TooDeep => return,
    }
    out.extend(python.iter().map(|outer| outer.id));
}
