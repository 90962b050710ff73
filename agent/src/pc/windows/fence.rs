//! Tells whether a context has finished its work, without waiting for it.

use std::ffi::c_uint;

use cupti_sys::pc_sampling::Context;
use cupti_sys::pc_sampling::calls::error::NOT_READY;
use cupti_sys::pc_sampling::layout::EVENT_DISABLE_TIMING;

use crate::pc::gpu::find_in_driver;

/// A `CUevent`. It ends with its context.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Fence(usize);

pub struct FenceApi {
    set_current: unsafe extern "C" fn(Context) -> u32,
    create: unsafe extern "C" fn(*mut Fence, c_uint) -> u32,
    record: unsafe extern "C" fn(Context, Fence) -> u32,
    query: unsafe extern "C" fn(Fence) -> u32,
}

impl FenceApi {
    /// `None` before the driver of CUDA 12.5.
    pub fn find() -> Option<Self> {
        // SAFETY: each type is the function's signature in cuda.h.
        unsafe {
            Some(Self {
                set_current: find_in_driver(c"cuCtxSetCurrent")?,
                create: find_in_driver(c"cuEventCreate")?,
                record: find_in_driver(c"cuCtxRecordEvent")?,
                query: find_in_driver(c"cuEventQuery")?,
            })
        }
    }

    /// Puts the fence, or a new one, behind all the work that the context has now.
    ///
    /// # Safety
    /// The context is alive, and the fence is its own. A capture in it would be invalidated.
    pub unsafe fn place(&self, context: Context, kept: &mut Option<Fence>) -> Option<()> {
        // SAFETY: as the caller promised. The current context is this thread's own affair.
        unsafe {
            if kept.is_none() && (self.set_current)(context) == 0 {
                let mut fence = Fence(0);
                *kept = ((self.create)(&mut fence, EVENT_DISABLE_TIMING) == 0).then_some(fence);
                (self.set_current)(Context(0));
            }
            ((self.record)(context, (*kept)?) == 0).then_some(())
        }
    }

    /// `None` if the context has faulted.
    ///
    /// # Safety
    /// The fence's context is alive. A capture in the global mode would be invalidated.
    pub unsafe fn is_passed(&self, fence: Fence) -> Option<bool> {
        // SAFETY: as the caller promised.
        match unsafe { (self.query)(fence) } {
            0 => Some(true),
            NOT_READY => Some(false),
            _ => None,
        }
    }
}
