//! Stands in for `dlsym`, for guests such as XLA and Proton that open CUPTI themselves.
//!
//! `RTLD_NEXT` and `RTLD_DEFAULT` depend on who calls, which glibc tells by the return address. So
//! our `dlsym` only chooses a function and jumps to it, and leaves no frame of its own. It runs in
//! every process that preloads us, maybe before our constructor and within an allocator's start-up,
//! so for any name but CUPTI's it allocates nothing and uses no thread-local.

use std::arch::naked_asm;
use std::ffi::{CStr, c_char, c_void};
use std::ptr;
use std::sync::atomic::{AtomicPtr, Ordering::Relaxed};

use super::exports;
use crate::cuda;
use crate::guard::guarded;
use crate::os::libraries;

type Dlsym = unsafe extern "C" fn(*mut c_void, *const c_char) -> *mut c_void;

const GLIBC_VERSIONS: [&CStr; 3] = [c"GLIBC_2.2.5", c"GLIBC_2.17", c"GLIBC_2.34"];

#[unsafe(no_mangle)]
#[unsafe(naked)]
unsafe extern "C" fn dlsym(library: *mut c_void, name: *const c_char) -> *mut c_void {
    #[cfg(target_arch = "x86_64")]
    naked_asm!(
        "endbr64", "push rdi", "push rsi", "push rax",
        "call {choose}",
        "pop rcx", "pop rsi", "pop rdi",
        "jmp rax",
        choose = sym choose,
    );
    #[cfg(target_arch = "aarch64")]
    naked_asm!(
        "stp x29, x30, [sp, #-32]!", "stp x0, x1, [sp, #16]",
        "bl {choose}",
        "mov x16, x0",
        "ldp x0, x1, [sp, #16]", "ldp x29, x30, [sp], #32",
        "br x16",
        choose = sym choose,
    );
}

unsafe extern "C" fn choose(library: *mut c_void, name: *const c_char) -> Dlsym {
    let by_handle = library != libc::RTLD_NEXT && library != libc::RTLD_DEFAULT;
    // SAFETY: dlsym's caller passes a C string.
    let is_cupti = !name.is_null() && unsafe { libc::strncmp(name, c"cupti".as_ptr(), 5) } == 0;
    // Between the start of CUDA and our subscription, the caller is most likely the agent itself.
    if by_handle && is_cupti && (exports::host().is_some() || !cuda::has_started()) {
        for_guest
    } else {
        next()
    }
}

/// Only one copy of CUPTI can serve a process, so a guest that brought its own is given ours.
unsafe extern "C" fn for_guest(library: *mut c_void, name: *const c_char) -> *mut c_void {
    // SAFETY: these are the arguments of a call of dlsym.
    let (theirs, name) = unsafe { (next()(library, name), CStr::from_ptr(name)) };
    let ours = guarded(|| {
        let stand_in = exports::stand_in(name);
        match exports::host() {
            _ if theirs.is_null() => None,
            Some(host) => {
                let ours = real(host.subscription.cupti.handle(), name)?;
                Some(stand_in.map_or(ours, |it| it.late))
            }
            // The program's own handle finds our export.
            None if libraries::path_at(theirs) == libraries::own_path() => None,
            None => stand_in
                .filter(|it| it.targets.note_lookup(theirs))
                .map(|it| it.early),
        }
    });
    ours.unwrap_or(theirs)
}

pub fn real(library: *mut c_void, name: &CStr) -> Option<*mut c_void> {
    // SAFETY: `library` is a handle or pseudo-handle, and the name is a C string.
    Some(unsafe { next()(library, name.as_ptr()) }).filter(|symbol| !symbol.is_null())
}

pub fn is_preloaded() -> bool {
    // SAFETY: with no name, dlopen gives the program's own handle, whose scope is the global one.
    let program = unsafe { libc::dlopen(ptr::null(), libc::RTLD_LAZY) };
    let first = real(program, c"cuptiFinalize").and_then(libraries::path_at);
    first.is_some() && first == libraries::own_path()
}

/// The `dlsym` that the caller would have reached without us: glibc's, or another stand-in.
fn next() -> Dlsym {
    unsafe extern "C" fn finds_nothing(_: *mut c_void, _: *const c_char) -> *mut c_void {
        ptr::null_mut()
    }
    static NEXT: AtomicPtr<c_void> = AtomicPtr::new(ptr::null_mut());
    // SAFETY: every address here is of a function named dlsym, and the names are C strings.
    unsafe {
        let as_function = |address| std::mem::transmute::<*mut c_void, Option<Dlsym>>(address);
        if NEXT.load(Relaxed).is_null() {
            let mut versions = GLIBC_VERSIONS.iter();
            let glibc = versions.find_map(|it| {
                as_function(libc::dlvsym(
                    libc::RTLD_NEXT,
                    c"dlsym".as_ptr(),
                    it.as_ptr(),
                ))
            });
            NEXT.store(
                glibc.map_or(ptr::null_mut(), |glibc| {
                    glibc(libc::RTLD_NEXT, c"dlsym".as_ptr())
                }),
                Relaxed,
            );
        }
        as_function(NEXT.load(Relaxed)).unwrap_or(finds_nothing)
    }
}
