//! The shared libraries in this process.

use std::ffi::{CStr, CString, OsStr, c_char, c_int, c_void};
use std::mem::MaybeUninit;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

/// In the order of loading.
pub fn mapped() -> Vec<PathBuf> {
    unsafe extern "C" fn collect(
        info: *mut libc::dl_phdr_info,
        _: usize,
        paths: *mut c_void,
    ) -> c_int {
        // SAFETY: the loader passes a valid entry, and `paths` is the vector below.
        unsafe { (*paths.cast::<Vec<PathBuf>>()).extend(path_from((*info).dlpi_name)) };
        0
    }
    let mut paths: Vec<PathBuf> = Vec::new();
    // SAFETY: `collect` uses its last argument as this vector.
    unsafe { libc::dl_iterate_phdr(Some(collect), (&raw mut paths).cast()) };
    paths
}

/// What follows `prefix` in a library's file name, such as `.13` after `libcupti.so`.
pub fn name_after<'a>(path: &'a Path, prefix: &str) -> Option<&'a str> {
    path.file_name()?.to_str()?.strip_prefix(prefix)
}

pub fn is_mapped(prefix: &str) -> bool {
    mapped()
        .iter()
        .any(|path| name_after(path, prefix).is_some())
}

/// A handle of a library that is already loaded, which then stays loaded.
pub fn handle_of(path: PathBuf) -> Option<*mut c_void> {
    let path = CString::new(path.into_os_string().into_vec()).ok()?;
    // SAFETY: the path is a C string, and nothing new is loaded.
    let handle = unsafe { libc::dlopen(path.as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD) };
    (!handle.is_null()).then_some(handle)
}

/// The agent's file, as the loader was given it.
pub fn own_path() -> Option<PathBuf> {
    path_at(own_path as *mut c_void)
}

/// The library that holds an address.
pub fn path_at(address: *mut c_void) -> Option<PathBuf> {
    let mut info = MaybeUninit::<libc::Dl_info>::zeroed();
    // SAFETY: zeros are a valid Dl_info, in which the loader leaves null or a C string.
    unsafe {
        libc::dladdr(address, info.as_mut_ptr());
        path_from(info.assume_init().dli_fname)
    }
}

/// # Safety
/// `name` is null or a C string.
unsafe fn path_from(name: *const c_char) -> Option<PathBuf> {
    // SAFETY: as the caller promised.
    let bytes = (!name.is_null()).then(|| unsafe { CStr::from_ptr(name) }.to_bytes())?;
    (!bytes.is_empty()).then(|| OsStr::from_bytes(bytes).into())
}
