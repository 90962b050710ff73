//! Where a guest's call of one CUPTI function would have gone without us.
//!
//! Each address is looked up once, because that takes the loader's lock.

use std::ffi::{CStr, c_void};
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::ptr;

use once_cell::race::OnceNonZeroUsize;

use super::dlsym;
use crate::cuda::Cuda;
use crate::os::libraries;

/// Deep enough to leave our own frames.
const CALLER_SEARCH_FRAMES: usize = 24;

pub type Address = NonZeroUsize;

pub struct Targets {
    name: &'static CStr,
    linked: OnceNonZeroUsize,
    looked_up: OnceNonZeroUsize,
    ours: OnceNonZeroUsize,
}

impl Targets {
    pub const fn new(name: &'static CStr) -> Self {
        Self {
            name,
            linked: OnceNonZeroUsize::new(),
            looked_up: OnceNonZeroUsize::new(),
            ours: OnceNonZeroUsize::new(),
        }
    }

    pub fn name(&self) -> &'static CStr {
        self.name
    }

    /// In the CUPTI that we subscribe to.
    pub fn ours(&self, cuda: &Cuda) -> Option<Address> {
        remember(&self.ours, || {
            dlsym::real(cuda.subscription.cupti.handle(), self.name)
        })
    }

    /// What the loader would have bound the caller to: a global CUPTI, or else the caller's own.
    pub fn linked(&self) -> Option<Address> {
        remember(&self.linked, || {
            dlsym::real(libc::RTLD_NEXT, self.name).or_else(|| {
                let mut copies = libraries::mapped();
                copies.retain(|path| libraries::name_after(path, "libcupti.so").is_some());
                let mut places = (copies.len() > 1)
                    .then(caller)
                    .flatten()
                    .into_iter()
                    .chain(copies);
                places.find_map(|path| dlsym::real(libraries::handle_of(path)?, self.name))
            })
        })
    }

    /// What a guest found with `dlsym` before CUDA started.
    pub fn looked_up(&self) -> Option<Address> {
        self.looked_up.get()
    }

    /// Returns whether calls will go there, as they will unless another copy came first.
    pub fn note_lookup(&self, found: *mut c_void) -> bool {
        remember(&self.looked_up, || Some(found)).is_some_and(|kept| kept.get() == found as usize)
    }
}

fn remember(
    cell: &OnceNonZeroUsize,
    find: impl FnOnce() -> Option<*mut c_void>,
) -> Option<Address> {
    cell.get_or_try_init(|| find().and_then(|it| Address::new(it as usize)).ok_or(()))
        .ok()
}

/// The library that has called us.
fn caller() -> Option<PathBuf> {
    let mut frames = [ptr::null_mut(); CALLER_SEARCH_FRAMES];
    // SAFETY: the length is the array's.
    unsafe { libc::backtrace(frames.as_mut_ptr(), CALLER_SEARCH_FRAMES as i32) };
    let own_path = libraries::own_path()?;
    frames
        .into_iter()
        .filter_map(libraries::path_at)
        .find(|path| *path != own_path)
}
