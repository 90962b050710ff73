//! What is known of a sampled GPU.

use std::ffi::{CStr, c_int, c_void};
use std::mem::transmute_copy;

use cupti_sys::pc_sampling::Reason;
use cupti_sys::pc_sampling::layout::{CLOCK_RATE, COMPUTE_CAPABILITY_MAJOR, MULTIPROCESSOR_COUNT};

use crate::os::libraries;

const STALL_PREFIX: &[u8] = b"smsp__pcsamp_warps_issue_stalled_";

type GetAttribute = unsafe extern "C" fn(*mut c_int, c_int, c_int) -> u32;
type GetUuid = unsafe extern "C" fn(*mut [u8; 16], c_int) -> u32;

pub struct Gpu {
    pub device: u32,
    pub hardware: Hardware,
    /// The period in force is 2 to this power, in cycles.
    pub period_exponent: u32,
    pub reasons: Vec<Reason>,
}

pub struct Hardware {
    pub uuid: [u8; 16],
    pub clock_khz: u32,
    pub multiprocessors: u32,
    pub compute_major: u32,
}

impl Gpu {
    /// Such as `long_scoreboard`.
    pub fn reason_name(&self, index: u32) -> Option<&[u8]> {
        short_name(&self.reasons.iter().find(|it| it.index == index)?.name)
    }
}

/// `None` for CUPTI's other counters. They are sums and subsets of these, and would count twice.
pub fn short_name(name: &CStr) -> Option<&[u8]> {
    let short = name.to_bytes().strip_prefix(STALL_PREFIX)?;
    (!short.ends_with(b"_not_issued")).then_some(short)
}

/// # Safety
/// `F` is a pointer to a function, with the signature that cuda.h gives `name`.
pub unsafe fn find_in_driver<F>(name: &CStr) -> Option<F> {
    let library = libraries::handle_of("libcuda.so.1".into())?;
    // SAFETY: the library stays loaded, and the caller promised the type.
    unsafe {
        let address = libc::dlsym(library, name.as_ptr());
        (!address.is_null()).then(|| transmute_copy::<*mut c_void, F>(&address))
    }
}

/// Two driver functions that only read a table, and so can be called from a callback.
pub struct Driver {
    get_attribute: GetAttribute,
    get_uuid: GetUuid,
}

impl Driver {
    pub fn find() -> Option<Self> {
        // SAFETY: each type is the function's signature in cuda.h.
        unsafe {
            Some(Self {
                get_attribute: find_in_driver(c"cuDeviceGetAttribute")?,
                get_uuid: find_in_driver(c"cuDeviceGetUuid")?,
            })
        }
    }

    pub fn describe(&self, device: u32) -> Option<Hardware> {
        let device = device.try_into().ok()?;
        let attribute = |attribute| {
            let mut value = 0;
            // SAFETY: the only pointer is to the answer.
            let code = unsafe { (self.get_attribute)(&mut value, attribute, device) };
            u32::try_from(value).ok().filter(|_| code == 0)
        };
        let mut uuid = [0; 16];
        // SAFETY: the only pointer is to the answer.
        let code = unsafe { (self.get_uuid)(&mut uuid, device) };
        Some(Hardware {
            uuid: (code == 0).then_some(uuid)?,
            clock_khz: attribute(CLOCK_RATE)?,
            multiprocessors: attribute(MULTIPROCESSOR_COUNT)?,
            compute_major: attribute(COMPUTE_CAPABILITY_MAJOR)?,
        })
    }
}
