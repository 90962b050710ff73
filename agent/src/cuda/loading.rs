//! Loads CUPTI, and says why if we cannot attach.

use std::path::PathBuf;

use cupti_sys::{CallError, Cupti, LoadError, result};

use super::{locate, versions};

#[derive(Debug, thiserror::Error)]
pub enum AttachError {
    #[error(
        "no CUDA driver (libcuda.so) is loaded, so GPU work is not profiled; install the NVIDIA driver"
    )]
    NoDriver,
    #[error(
        "CUPTI was not found, so GPU work is not profiled; run `pip install {0}`, or set WARPLIGHT_CUPTI to its path"
    )]
    NoCupti(&'static str),
    #[error(
        "{0} cannot be used as CUPTI: {1}; GPU work is not profiled; set WARPLIGHT_CUPTI to a libcupti.so"
    )]
    Unusable(PathBuf, LoadError),
    #[error("{0}, so GPU work is not profiled; {remedy}", remedy = remedy(.0))]
    Refused(#[from] CallError),
    #[error(
        "there is no memory for our buffers, so GPU work is not profiled; raise the address-space limit"
    )]
    NoMemory,
    #[error(
        "another profiler is already using CUPTI, so GPU work is not profiled; start that one after CUDA has started"
    )]
    GuestCameFirst,
}

fn remedy(error: &CallError) -> &'static str {
    match error.code {
        result::MULTIPLE_SUBSCRIBERS => {
            "CUPTI allows one subscriber and another profiler is it: run one at a time"
        }
        result::NOT_INITIALIZED => {
            "the driver may be missing or older than this CUPTI: set WARPLIGHT_CUPTI to one that fits it"
        }
        result::INSUFFICIENT_PRIVILEGES => {
            "allow profiling for this user (NVreg_RestrictProfilingToAdminUsers=0)"
        }
        _ => "check that an NVIDIA driver is loaded, with `warplight doctor`",
    }
}

pub fn load() -> Result<(Cupti, PathBuf), AttachError> {
    versions::note_at_attach();
    // SAFETY: either a driver is loaded, or the user has vouched for this library.
    let open = |path: PathBuf| match unsafe { Cupti::load(&path) } {
        Ok(cupti) => Ok((cupti, path)),
        Err(error) => Err(AttachError::Unusable(path, error)),
    };
    if let Some(path) = locate::chosen_by_user() {
        return open(path);
    }
    let newest_cuda =
        locate::newest_cuda_of(&locate::mapped_driver().ok_or(AttachError::NoDriver)?);
    if let Some(path) = locate::search(newest_cuda) {
        return open(path);
    }
    locate::sonames(newest_cuda)
        .find_map(|(_, name)| open(name.into()).ok())
        .ok_or(AttachError::NoCupti(cupti_sys::wheel_for(newest_cuda)))
}
