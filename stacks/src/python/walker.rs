//! Walks the calling thread's own Python frames.
//!
//! That needs no GIL: only this thread changes its chain of frames, each frame keeps its code
//! object alive, and the parts of a code object that are read never change.

use std::hash::BuildHasher;
use std::slice;
use std::sync::atomic::{Ordering, fence};

use rustc_hash::{FxBuildHasher, FxHashMap};

use super::interpreter::Interpreter;
use super::layout::{
    BYTES_DATA, Chain, Layout, OBJECT_LENGTH, OBJECT_TYPE, OWNED_BY_GENERATOR, OWNED_BY_LOOP,
    REFERENCE_TAG, STR_STATE,
};
use super::line_table::{find_in_locations, find_in_pairs};
use super::text::Text;
use crate::MAX_DEPTH;
use crate::registry::{self, Busy};
use crate::table::{Frame, FrameId};
use crate::thread_stack::LiveStack;

const MAX_CACHED_SITES: usize = 14_000;
/// Between two frames that are shown there are at most a few that are not.
const MAX_STEPS: usize = 4 * MAX_DEPTH;
const NO_ANCHOR: u64 = u64::MAX;

pub struct PythonFrame {
    pub id: FrameId,
    /// An address within the native frame that runs this one.
    pub anchor: u64,
}

struct Site {
    id: FrameId,
    /// A freed code object's address is soon reused, and so are those of its names. So a site is
    /// trusted only while the content that its frame was made from has the same hash.
    fingerprint: u64,
    line_table_bytes: usize,
}

#[derive(Default)]
pub struct PythonWalker {
    /// By code object and instruction.
    sites: FxHashMap<(u64, i32), Site>,
    frames: Vec<PythonFrame>,
}

impl PythonWalker {
    /// From the last walk, innermost first.
    pub fn frames(&self) -> &[PythonFrame] {
        &self.frames
    }

    pub fn walk(&mut self, stack: &LiveStack) -> Result<(), Busy> {
        self.frames.clear();
        let Some(interpreter) = Interpreter::get() else {
            return Ok(());
        };
        let layout = &interpreter.layout;
        let (mut frame, mut c_frame) = innermost(interpreter).unwrap_or_default();
        let mut anchored = 0;
        for _ in 0..MAX_STEPS {
            if frame == 0 || self.frames.len() > MAX_DEPTH {
                break;
            }
            // SAFETY: this is a frame that the calling thread is running.
            let (position, previous) = unsafe {
                let previous = load(frame + layout.frame_previous);
                (position(interpreter, frame), previous)
            };
            if let Some((code, instruction)) = position {
                // SAFETY: the frame keeps its code object alive.
                let id = unsafe { self.identify(layout, code, instruction) }?;
                let anchor = NO_ANCHOR;
                self.frames.extend(id.map(|id| PythonFrame { id, anchor }));
            }
            if let Some(anchor) = anchor(layout.chain, stack, frame, previous, &mut c_frame) {
                let pending = self.frames.iter_mut().skip(anchored);
                pending.for_each(|frame| frame.anchor = anchor);
                anchored = self.frames.len();
            }
            frame = previous;
        }
        Ok(())
    }

    /// # Safety
    /// `code` is a code object that stays alive.
    unsafe fn identify(
        &mut self,
        layout: &Layout,
        code: u64,
        instruction: i32,
    ) -> Result<Option<FrameId>, Busy> {
        // SAFETY: a code object keeps these three objects alive, and they never change.
        let (name, file, line_table, first_line) = unsafe {
            let line_table: u64 = load(code + layout.code_line_table);
            (
                characters(layout, load(code + layout.code_name)),
                characters(layout, load(code + layout.code_file)),
                bytes(line_table + BYTES_DATA, load(line_table + OBJECT_LENGTH)),
                load::<i32>(code + layout.code_first_line),
            )
        };
        let (Some((name, name_bytes)), Some((file, file_bytes))) = (name, file) else {
            return Ok(None);
        };
        let fingerprint = |line_table_bytes| {
            let lines = line_table.get(..line_table_bytes);
            FxBuildHasher.hash_one((name_bytes, file_bytes, lines, first_line))
        };
        if let Some(site) = self.sites.get(&(code, instruction))
            && site.fingerprint == fingerprint(site.line_table_bytes)
        {
            return Ok(Some(site.id));
        }

        let line = match layout.inline_code {
            Some(_) => find_in_locations(line_table, first_line, instruction),
            None => find_in_pairs(line_table, first_line, instruction),
        };
        let frame = Frame::Python {
            function: name.decode(name_bytes),
            file: file.decode(file_bytes),
            line: line.number,
        };
        let id = registry::lock()?.table.intern_frame(frame);
        if self.sites.len() >= MAX_CACHED_SITES {
            self.sites.clear();
        }
        let site = Site {
            id,
            fingerprint: fingerprint(line.bytes_read),
            line_table_bytes: line.bytes_read,
        };
        self.sites.insert((code, instruction), site);
        Ok(Some(id))
    }
}

/// The calling thread's innermost frame, and its innermost C frame in the versions that have them.
fn innermost(interpreter: &Interpreter) -> Option<(u64, u64)> {
    // Finalisation frees the state of a daemon thread under it, but leaves its frames alone. So a
    // value is good if finalisation had not begun after it was read.
    let read = |address| {
        // SAFETY: the state was alive a moment ago; at worst this reads a block of the C heap
        // that has just been freed, and the value is dropped.
        let value = unsafe { (address as *const u64).read_volatile() };
        fence(Ordering::Acquire);
        (value != 0 && !interpreter.is_finalizing()).then_some(value)
    };
    let state = interpreter.thread_state();
    if state == 0 || interpreter.is_finalizing() {
        return None;
    }
    Some(match interpreter.layout.chain {
        Chain::Parallel { frame, c_frame, .. } => (read(state + frame)?, read(state + c_frame)?),
        Chain::Indirect {
            c_frame, c_current, ..
        } => {
            let c_frame = read(state + c_frame)?;
            (read(c_frame + c_current)?, c_frame)
        }
        Chain::Direct { frame } => (read(state + frame)?, 0),
    })
}

/// If `frame` is the outermost that one call of the evaluation loop runs, an address within that
/// call's native frame. `c_frame` then moves on to the call before.
fn anchor(
    chain: Chain,
    stack: &LiveStack,
    frame: u64,
    previous: u64,
    c_frame: &mut u64,
) -> Option<u64> {
    let outer = match chain {
        Chain::Direct { .. } => return stack.holds(frame).then_some(frame),
        Chain::Parallel { c_previous, .. } => stack.word(c_frame.wrapping_add(c_previous))?,
        Chain::Indirect {
            c_current,
            c_previous,
            ..
        } => {
            let outer = stack.word(c_frame.wrapping_add(c_previous))?;
            // The outermost C frame is in the thread state, and has no frames.
            let outer_frame = stack.word(outer.wrapping_add(c_current)).unwrap_or(0);
            (previous == outer_frame).then_some(outer)?
        }
    };
    Some(std::mem::replace(c_frame, outer))
}

/// A frame's code object and the index of its instruction. `None` for the frames that tracebacks
/// leave out: the interpreter's own, and those that have not begun.
///
/// # Safety
/// The calling thread is running `frame`.
unsafe fn position(interpreter: &Interpreter, frame: u64) -> Option<(u64, i32)> {
    let layout = &interpreter.layout;
    // SAFETY: the offsets are this version's, and the object is checked to be a code object.
    unsafe {
        let owner = layout
            .inline_code
            .map(|inline| load::<u8>(frame + inline.frame_owner));
        if owner >= Some(OWNED_BY_LOOP) {
            return None;
        }
        let code = load::<u64>(frame + layout.frame_code) & !REFERENCE_TAG;
        if code == 0 || load::<u64>(code + OBJECT_TYPE) != interpreter.code_type {
            return None;
        }
        let Some(inline) = layout.inline_code else {
            return Some((code, load(frame + layout.frame_instruction)));
        };
        let address = load::<u64>(frame + layout.frame_instruction);
        let index = address.wrapping_sub(code + layout.code_size) as i64 / 2;
        let begun = owner == Some(OWNED_BY_GENERATOR)
            || index >= load::<i32>(code + inline.code_first_traceable).into();
        begun.then_some((code, index as i32))
    }
}

/// # Safety
/// `object` is a `str` that outlives the result.
unsafe fn characters<'a>(layout: &Layout, object: u64) -> Option<(Text, &'a [u8])> {
    // SAFETY: the offsets are this version's, and the header says where the characters are.
    unsafe {
        let header = (load(object + OBJECT_LENGTH), load(object + STR_STATE));
        let text = Text::locate(layout, object, header, |address| Some(load(address)))?;
        let bytes = bytes(text.address, text.byte_count);
        Some((text, bytes))
    }
}

/// # Safety
/// The bytes outlive the result, unchanged.
unsafe fn bytes<'a>(address: u64, count: usize) -> &'a [u8] {
    // SAFETY: as the caller promises.
    unsafe { slice::from_raw_parts(address as *const u8, count) }
}

/// # Safety
/// There is a `T` at the address.
unsafe fn load<T>(address: u64) -> T {
    // SAFETY: as the caller promises.
    unsafe { (address as *const T).read() }
}
