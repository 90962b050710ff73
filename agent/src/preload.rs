//! Makes `LD_PRELOAD` enough: CUDA and NVTX find a tool only through their injection variables.
//!
//! This runs in every process that inherits `LD_PRELOAD`, so it does little else.

use std::env;
use std::ffi::{CStr, CString, c_char, c_int};
use std::os::unix::ffi::{OsStrExt, OsStringExt};

use crate::guard::guarded;
use crate::os::{libraries, process};

const INJECTION_VARIABLES: [&CStr; 2] = [c"CUDA_INJECTION64_PATH", c"NVTX_INJECTION64_PATH"];

#[used]
#[unsafe(link_section = ".init_array")]
static CONSTRUCTOR: extern "C" fn() = on_load;

extern "C" fn on_load() {
    process::remember_stderr();
    guarded(ask_for_injection);
}

fn ask_for_injection() -> Option<()> {
    let own_path = libraries::own_path()?;
    let own_name = own_path.file_name()?.as_bytes();
    // When dlopen loads us other threads may be running, and setenv would race with them.
    let preloaded = env::var_os("LD_PRELOAD")?
        .as_bytes()
        .split(|byte| b": /".contains(byte))
        .any(|name| name == own_name);
    let off = env::var_os("WARPLIGHT_MODE").is_some_and(|mode| mode == "off");
    let other_tool = env::var_os("CUDA_INJECTION64_PATH").is_some_and(|path| !path.is_empty());
    if !preloaded || off {
        return None;
    }
    // Absolute, because the program may change directory before it starts CUDA.
    let own_path = std::path::absolute(own_path).ok()?.into_os_string();
    if other_tool && env::var_os("CUDA_INJECTION64_PATH")? != own_path {
        return None;
    }
    let own_path = CString::new(own_path.into_vec()).ok()?;

    type SetEnv = unsafe extern "C" fn(*const c_char, *const c_char, c_int) -> c_int;
    // SAFETY: the symbol is the C library's setenv, and no other thread runs yet. It is looked up
    // because bash defines a setenv of its own, which must not run before bash's main.
    unsafe {
        let setenv: Option<SetEnv> =
            std::mem::transmute(libc::dlsym(libc::RTLD_NEXT, c"setenv".as_ptr()));
        for variable in INJECTION_VARIABLES {
            let empty = libc::getenv(variable.as_ptr())
                .as_ref()
                .is_some_and(|&first| first == 0);
            setenv?(variable.as_ptr(), own_path.as_ptr(), empty.into());
        }
    }
    Some(())
}
