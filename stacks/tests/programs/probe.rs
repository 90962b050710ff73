//! The crate's interface for C and ctypes. Each string lasts until the thread's next call.

use std::cell::RefCell;
use std::ffi::{CString, c_char, c_int};
use std::num::NonZeroU32;

use warplight_stacks::{Frame, PythonThread, StackId, StackWalker};

thread_local! {
    static WALKER: RefCell<StackWalker> = RefCell::default();
    static ANSWER: RefCell<CString> = RefCell::default();
}

fn answer(lines: impl Iterator<Item = String>) -> *const c_char {
    let text: String = lines.map(|line| line + "\n").collect();
    ANSWER.set(CString::new(text).unwrap());
    ANSWER.with_borrow(|answer| answer.as_ptr())
}

#[unsafe(no_mangle)]
extern "C" fn probe_capture() -> Option<NonZeroU32> {
    WALKER.with_borrow_mut(StackWalker::capture).map(|id| id.0)
}

#[unsafe(no_mangle)]
extern "C" fn probe_resolve(id: Option<NonZeroU32>) -> *const c_char {
    let frames = id.map(|id| warplight_stacks::resolve(StackId(id)));
    answer(frames.into_iter().flatten().map(|frame| match frame {
        Frame::Native {
            module,
            build_id,
            address,
        } => format!("native\t{module}\t{build_id}\t{address:#x}"),
        Frame::Python {
            function,
            file,
            line,
        } => format!("python\t{function}\t{file}\t{line}"),
    }))
}

/// Notes, and then anomalies with their counts.
#[unsafe(no_mangle)]
extern "C" fn probe_remarks() -> *const c_char {
    let anomalies = warplight_stacks::take_anomalies().into_iter();
    let anomalies = anomalies.map(|(name, count)| format!("{name} {count}"));
    answer(warplight_stacks::take_notes().into_iter().chain(anomalies))
}

#[unsafe(no_mangle)]
extern "C" fn probe_after_fork() {
    warplight_stacks::after_fork_in_child();
}

#[unsafe(no_mangle)]
extern "C" fn probe_python_thread() -> usize {
    PythonThread::current().map_or(0, PythonThread::to_usize)
}

/// -1 if it cannot be told.
#[unsafe(no_mangle)]
extern "C" fn probe_is_in_backward(thread: usize) -> c_int {
    let answer = PythonThread::from_usize(thread).and_then(PythonThread::is_in_backward);
    answer.map_or(-1, c_int::from)
}
