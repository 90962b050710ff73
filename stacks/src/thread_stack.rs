//! The part of a thread's stack that is in use, which is all that a walk may read.

use std::mem::MaybeUninit;
use std::ops::Range;
use std::ptr;

/// Without a stack limit, glibc counts all the free space below the main stack as part of it,
/// though a fibre's stack may be mapped there later. The kernel keeps this much clear.
const MAX_STACK_BYTES: u64 = 128 << 20;

/// Where the calling thread's stack is. Finding out is slow, so the answer is kept.
#[derive(Default)]
pub struct ThreadStack {
    thread: Option<libc::pthread_t>,
    bounds: Range<u64>,
}

impl ThreadStack {
    /// What lies above `stack_pointer`. On a fibre or an alternate stack it is empty.
    pub fn above(&mut self, stack_pointer: u64) -> LiveStack {
        // SAFETY: pthread_self has no preconditions.
        let thread = unsafe { libc::pthread_self() };
        if self.thread != Some(thread) {
            self.thread = Some(thread);
            self.bounds = own_bounds().unwrap_or_default();
        }
        let on_own_stack = self.bounds.contains(&stack_pointer);
        let bytes = on_own_stack.then(|| self.bounds.end - stack_pointer);
        LiveStack {
            start: stack_pointer,
            span: bytes.unwrap_or(0).saturating_sub(7),
        }
    }
}

fn own_bounds() -> Option<Range<u64>> {
    let mut attributes = MaybeUninit::uninit();
    let (mut lowest, mut size) = (ptr::null_mut(), 0);
    // SAFETY: the attributes are used only after they are initialised, and destroyed once.
    unsafe {
        if libc::pthread_getattr_np(libc::pthread_self(), attributes.as_mut_ptr()) != 0 {
            return None;
        }
        libc::pthread_attr_getstack(attributes.as_ptr(), &mut lowest, &mut size);
        libc::pthread_attr_destroy(attributes.as_mut_ptr());
    }
    let top = lowest as u64 + size as u64;
    Some(top - MAX_STACK_BYTES.min(size as u64)..top)
}

pub struct LiveStack {
    start: u64,
    /// How many addresses a whole word can begin at.
    span: u64,
}

impl LiveStack {
    pub fn holds(&self, address: u64) -> bool {
        address.wrapping_sub(self.start) < self.span
    }

    pub fn word(&self, address: u64) -> Option<u64> {
        self.holds(address).then(|| {
            // SAFETY: the word is between this thread's stack pointer and the top of its stack.
            unsafe { (address as *const u64).read_unaligned() }
        })
    }
}
