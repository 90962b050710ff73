//! Fixed tables that cost memory only where they are used, and are never freed.

use std::ptr::{self, NonNull};
use std::sync::atomic::{AtomicPtr, AtomicU8, AtomicU32, AtomicU64};

/// # Safety
/// All zeros is a valid value of the type, and it needs no more alignment than a page.
pub unsafe trait Zeroable: Sync {}

// SAFETY: an integer.
unsafe impl Zeroable for AtomicU8 {}
// SAFETY: an integer.
unsafe impl Zeroable for AtomicU32 {}
// SAFETY: an integer.
unsafe impl Zeroable for AtomicU64 {}
// SAFETY: zero is the null pointer.
unsafe impl<T> Zeroable for AtomicPtr<T> {}

pub fn zeroed<T: Zeroable>(count: usize) -> Option<&'static [T]> {
    let start = reserve(count.checked_mul(size_of::<T>())?)?;
    // SAFETY: the mapping is zeroed, large enough, page-aligned and permanent.
    Some(unsafe { std::slice::from_raw_parts(start.cast().as_ptr(), count) })
}

/// Zeroed pages, straight from the kernel, so that the host's allocator is left alone.
pub fn reserve(bytes: usize) -> Option<NonNull<u8>> {
    let protection = libc::PROT_READ | libc::PROT_WRITE;
    let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE;
    // SAFETY: a new anonymous mapping touches nothing that exists.
    let start = unsafe { libc::mmap(ptr::null_mut(), bytes, protection, flags, -1, 0) };
    if start == libc::MAP_FAILED {
        return None;
    }
    // SAFETY: the range is the mapping above. Huge pages would make sparse tables resident.
    unsafe { libc::madvise(start, bytes, libc::MADV_NOHUGEPAGE) };
    NonNull::new(start.cast())
}

/// Gives pages back to the kernel. They read as zeros afterwards.
///
/// # Safety
/// The range is within what [`reserve`] gave, and nothing else uses it.
pub unsafe fn release(start: usize, bytes: usize) {
    // SAFETY: sysconf has no preconditions.
    let page = unsafe { libc::sysconf(libc::_SC_PAGESIZE) } as usize;
    // The kernel would round a smaller block up, over its neighbours.
    if start.is_multiple_of(page) && bytes.is_multiple_of(page) {
        // SAFETY: as the caller promised.
        unsafe { libc::madvise(start as *mut libc::c_void, bytes, libc::MADV_DONTNEED) };
    }
}

/// Starts fetching a cache line that this thread will soon write, and the worker has lately read.
#[inline]
pub fn prepare_to_write<T>(address: *const T) {
    // SAFETY: a prefetch changes nothing, and ignores an address that is not mapped.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        std::arch::asm!("prefetchw [{}]", in(reg) address.addr(), options(nomem, nostack, preserves_flags));
        #[cfg(target_arch = "aarch64")]
        std::arch::asm!("prfm pstl1keep, [{}]", in(reg) address.addr(), options(nomem, nostack, preserves_flags));
    }
}
