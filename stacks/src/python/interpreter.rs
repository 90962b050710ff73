//! Finds the process's Python interpreter, if it has one.

use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::mem::transmute;
use std::ptr;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicPtr};

use super::layout::{self, Layout, TYPE_BASIC_SIZE};

type GetVersion = unsafe extern "C" fn() -> *const c_char;
type GetThreadState = unsafe extern "C" fn() -> *mut c_void;
type IsFinalizing = unsafe extern "C" fn() -> c_int;

/// Symbols that only builds with other layouts have.
const OTHER_BUILDS: [(&CStr, &str); 2] = [
    (c"_Py_DecRefShared", " (free-threaded)"),
    (c"_Py_NegativeRefcount", " (debug build)"),
];

/// An interpreter, or the name of one that is not supported. Not a `OnceLock`, which a fork can
/// leave locked.
static FOUND: AtomicPtr<Result<Interpreter, String>> = AtomicPtr::new(ptr::null_mut());
static LOOKED: AtomicBool = AtomicBool::new(false);
static NOTED: AtomicBool = AtomicBool::new(false);

pub struct Interpreter {
    pub layout: Layout,
    /// The address of `PyCode_Type`.
    pub code_type: u64,
    thread_state: GetThreadState,
    is_finalizing: IsFinalizing,
}

impl Interpreter {
    pub fn get() -> Option<&'static Self> {
        if !LOOKED.load(Acquire) {
            look_through(libc::RTLD_DEFAULT);
            LOOKED.store(true, Release);
        }
        found()?.as_ref().ok()
    }

    /// The address of the calling thread's `PyThreadState`; 0 if it has none.
    pub fn thread_state(&self) -> u64 {
        // SAFETY: it only reads thread-local storage, and needs neither the GIL nor a live runtime.
        unsafe { (self.thread_state)() as u64 }
    }

    /// From this moment the states of other threads are freed, though the threads may run on.
    pub fn is_finalizing(&self) -> bool {
        // SAFETY: it only reads an atomic variable.
        unsafe { (self.is_finalizing)() != 0 }
    }
}

fn found() -> Option<&'static Result<Interpreter, String>> {
    // SAFETY: the pointer is null, or came from a box that is never freed.
    unsafe { FOUND.load(Acquire).as_ref() }
}

/// Looks in a loaded library, for a program that loads Python late or privately.
pub fn look_in(library: &str) {
    if Interpreter::get().is_some() || found().is_some() {
        return;
    }
    let Ok(library) = CString::new(library) else {
        return;
    };
    // SAFETY: with RTLD_NOLOAD no code runs. The handle is never closed, so that the functions
    // found through it stay.
    let handle = unsafe { libc::dlopen(library.as_ptr(), libc::RTLD_NOLOAD | libc::RTLD_LAZY) };
    // A null handle is RTLD_DEFAULT.
    look_through(handle);
}

fn look_through(handle: *mut c_void) {
    let outcome = identify(|name| {
        // SAFETY: the handle is valid, and the name is a C string.
        let address = unsafe { libc::dlsym(handle, name.as_ptr()) };
        (!address.is_null()).then_some(address)
    });
    // SAFETY: no preconditions. The program must not find our failed lookups here.
    unsafe { libc::dlerror() };
    if let Some(outcome) = outcome {
        // A thread that loses this race leaks its copy.
        let outcome = Box::into_raw(Box::new(outcome));
        let _ = FOUND.compare_exchange(ptr::null_mut(), outcome, AcqRel, Acquire);
    }
}

fn identify(symbol: impl Fn(&CStr) -> Option<*mut c_void>) -> Option<Result<Interpreter, String>> {
    // SAFETY: this is the function's signature. It needs no GIL, and returns a static string.
    let banner = unsafe {
        let get_version = transmute::<*mut c_void, GetVersion>(symbol(c"Py_GetVersion")?);
        CStr::from_ptr(get_version()).to_string_lossy()
    };
    let version = banner.split(' ').next().unwrap_or_default();
    if let Some((_, build)) = OTHER_BUILDS.iter().find(|(name, _)| symbol(name).is_some()) {
        return Some(Err(format!("{version}{build}")));
    }
    let supported = || {
        let layout = layout::for_version(version)?;
        let code_type = symbol(c"PyCode_Type")? as u64;
        let thread_state = symbol(c"PyGILState_GetThisThreadState")?;
        let is_finalizing = symbol(c"Py_IsFinalizing").or_else(|| symbol(c"_Py_IsFinalizing"))?;
        // SAFETY: a type object reaches past this offset in every build, and these are the
        // functions' signatures.
        unsafe {
            // A patched or renamed interpreter is likely to differ here.
            let code_size = ((code_type + TYPE_BASIC_SIZE) as *const u64).read();
            (code_size == layout.code_size).then_some(Interpreter {
                layout,
                code_type,
                thread_state: transmute::<*mut c_void, GetThreadState>(thread_state),
                is_finalizing: transmute::<*mut c_void, IsFinalizing>(is_finalizing),
            })
        }
    };
    Some(supported().ok_or_else(|| version.to_owned()))
}

pub fn take_note() -> Option<String> {
    let name = found()?.as_ref().err()?;
    (!NOTED.swap(true, Relaxed)).then(|| {
        format!(
            "the frames of Python {name} cannot be read, so stacks have native frames only; \
             standard builds of CPython 3.10 to 3.14 are supported"
        )
    })
}
