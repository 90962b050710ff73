//! The functions that CUDA, NVTX and `warplight doctor` look up by name.
//!
//! The injection entries always report success: after a failure NVTX would unload us, and the
//! program is to run on whatever went wrong.

use std::ffi::{c_char, c_int};
use std::os::unix::ffi::OsStrExt;

use nvtx_sys::injection::{ExtensionModule, GetExportTable};

use crate::guard::guarded;
use crate::session::Session;
use crate::{cuda, nvtx};

/// Called by the driver inside `cuInit`, the one moment when attaching CUPTI is always safe.
#[unsafe(no_mangle)]
extern "C" fn InitializeInjection() -> c_int {
    guarded(|| Session::get().map(cuda::start));
    1
}

/// Called once by each library that uses NVTX, possibly before CUDA starts.
#[unsafe(no_mangle)]
unsafe extern "C" fn InitializeInjectionNvtx2(get_export_table: Option<GetExportTable>) -> c_int {
    guarded(|| {
        Session::get()?;
        // SAFETY: the argument is NVTX's.
        unsafe { nvtx::install_core(get_export_table?) }
    });
    1
}

#[unsafe(no_mangle)]
unsafe extern "C" fn InitializeInjectionNvtxExtension(module: Option<&ExtensionModule>) -> c_int {
    guarded(|| {
        Session::get()?;
        // SAFETY: the argument is NVTX's.
        unsafe { nvtx::install_extension(module?) }
    });
    1
}

/// Writes the path of the CUPTI that this process would use, and returns its length, or 0.
/// `driver_version` is as `cuDriverGetVersion` gives it, or 0.
#[unsafe(no_mangle)]
unsafe extern "C" fn warplight_find_cupti(
    driver_version: c_int,
    out: *mut c_char,
    capacity: usize,
) -> usize {
    guarded(|| {
        let driver_major = u32::try_from(driver_version / 1000)
            .ok()
            .filter(|&major| major > 0);
        let path = cuda::locate::chosen_by_user().or_else(|| cuda::locate::search(driver_major))?;
        let bytes = path.as_os_str().as_bytes();
        (!out.is_null() && bytes.len() < capacity).then(|| {
            // SAFETY: the caller's buffer holds `capacity` bytes, which is enough.
            unsafe {
                out.copy_from_nonoverlapping(bytes.as_ptr().cast(), bytes.len());
                out.add(bytes.len()).write(0);
            }
            bytes.len()
        })
    })
    .unwrap_or(0)
}
