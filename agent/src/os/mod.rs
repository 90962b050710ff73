//! Safe wrappers for what we ask of the operating system.

mod clock;
mod free_list;
pub mod libraries;
mod lock;
pub mod memory;
pub mod process;
pub mod shared;

use std::ffi::CStr;
use std::hash::{BuildHasher, RandomState};
use std::mem::MaybeUninit;
use std::thread::{Builder, Thread};
use std::{io, ptr};

pub use clock::{Converter, Stamp, now_ns};
pub use free_list::{FreeList, Taken};
pub use lock::Lock;

use crate::guard::guarded;

pub fn thread_id() -> u32 {
    // SAFETY: gettid takes no arguments. Old C libraries have no wrapper for it.
    unsafe { libc::syscall(libc::SYS_gettid) as u32 }
}

pub fn thread_name() -> String {
    let mut name = [0u8; 16];
    // SAFETY: the kernel writes at most 16 bytes.
    unsafe { libc::prctl(libc::PR_GET_NAME, name.as_mut_ptr()) };
    text_before_nul(&name)
}

pub fn host_name() -> String {
    let mut name = [0u8; 256];
    // SAFETY: the length is the buffer's.
    unsafe { libc::gethostname(name.as_mut_ptr().cast(), name.len()) };
    text_before_nul(&name)
}

fn text_before_nul(bytes: &[u8]) -> String {
    CStr::from_bytes_until_nul(bytes)
        .unwrap_or_default()
        .to_string_lossy()
        .into_owned()
}

/// The time and pid are mixed in because a forked child inherits the hasher's keys.
pub fn random() -> u64 {
    RandomState::new().hash_one((now_ns(), std::process::id()))
}

/// Starts a thread that takes none of the host's signals. A refusal is worded for the user.
pub fn spawn(name: &str, body: impl FnOnce() + Send + 'static) -> Result<Thread, String> {
    let guarded_body = || {
        guarded(|| {
            body();
            Some(())
        })
    };
    with_signals_blocked(|| Builder::new().name(name.into()).spawn(guarded_body))
        .map(|handle| handle.thread().clone())
        .map_err(|error| {
            format!(
                "cannot start a thread ({error}), so nothing is recorded; raise the process limit"
            )
        })
}

/// Gives this thread an empty descriptor table of its own, where Linux can (from 5.9). A host that
/// closes every descriptor then cannot make us write into a file that it opens afterwards.
pub fn leave_shared_descriptors() {
    // SAFETY: with this flag only the calling thread's copies are closed, and it uses none of them.
    unsafe {
        libc::syscall(
            libc::SYS_close_range,
            0u32,
            u32::MAX,
            libc::CLOSE_RANGE_UNSHARE,
        )
    };
}

/// Writes without raising a signal, as a closed pipe or a file at its size limit would.
pub fn write_to_stderr(bytes: &[u8]) {
    with_signals_blocked(|| {
        // SAFETY: the buffer is readable.
        if unsafe { libc::write(libc::STDERR_FILENO, bytes.as_ptr().cast(), bytes.len()) } < 0 {
            match io::Error::last_os_error().kind() {
                io::ErrorKind::BrokenPipe => discard_pending(libc::SIGPIPE),
                io::ErrorKind::FileTooLarge => discard_pending(libc::SIGXFSZ),
                _ => {}
            }
        }
    });
}

fn discard_pending(signal: libc::c_int) {
    let mut set = MaybeUninit::uninit();
    let at_once = libc::timespec {
        tv_sec: 0,
        tv_nsec: 0,
    };
    // SAFETY: the set is initialised before it is read.
    unsafe {
        libc::sigemptyset(set.as_mut_ptr());
        libc::sigaddset(set.as_mut_ptr(), signal);
        libc::sigtimedwait(set.as_ptr(), ptr::null_mut(), &at_once);
    }
}

fn with_signals_blocked<T>(body: impl FnOnce() -> T) -> T {
    let (mut all, mut before) = (MaybeUninit::uninit(), MaybeUninit::uninit());
    // SAFETY: each set is initialised before it is read.
    unsafe {
        libc::sigfillset(all.as_mut_ptr());
        libc::pthread_sigmask(libc::SIG_SETMASK, all.as_ptr(), before.as_mut_ptr());
    }
    let outcome = body();
    // SAFETY: the call above filled `before`.
    unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, before.as_ptr(), ptr::null_mut()) };
    outcome
}
