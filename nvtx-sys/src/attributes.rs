//! Attribute structs. Each says how long it is, and a caller's may be shorter than ours.

use std::ffi::c_void;
use std::{mem, ptr};

/// `nvtxMessageType_t`.
pub mod message_type {
    pub const ASCII: i32 = 1;
    pub const UNICODE: i32 = 2;
    pub const REGISTERED: i32 = 3;
}

/// `nvtxPayloadType_t`.
pub mod payload_type {
    pub const UNSIGNED_INT64: i32 = 1;
    pub const INT64: i32 = 2;
    pub const DOUBLE: i32 = 3;
    pub const UNSIGNED_INT32: i32 = 4;
    pub const INT32: i32 = 5;
    pub const FLOAT: i32 = 6;
    /// `payload` is the address of `payload_count` [`crate::payload::PayloadData`].
    pub const EXTENDED: i32 = 0xDFBD_0009_u32 as i32;
}

/// Values of [`ResourceAttributes::identifier_type`].
pub mod resource_type {
    pub const NATIVE_THREAD: i32 = 1 << 16 | 3;
    pub const CUDA_DEVICE: i32 = 4 << 16 | 1;
    pub const CUDA_CONTEXT: i32 = 4 << 16 | 2;
    pub const CUDA_STREAM: i32 = 4 << 16 | 3;
    pub const CUDART_DEVICE: i32 = 5 << 16;
    pub const CUDART_STREAM: i32 = 5 << 16 | 1;
}

pub const COLOR_ARGB: i32 = 1;

/// `nvtxEventAttributes_t`.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct EventAttributes {
    pub version: u16,
    pub size: u16,
    pub category: u32,
    pub color_type: i32,
    pub color: u32,
    pub payload_type: i32,
    pub payload_count: i32,
    pub payload: u64,
    pub message_type: i32,
    pub message: *const c_void,
}

/// `nvtxResourceAttributes_t`.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct ResourceAttributes {
    pub version: u16,
    pub size: u16,
    pub identifier_type: i32,
    pub identifier: u64,
    pub message_type: i32,
    pub message: *const c_void,
}

/// A struct that begins with a `u16` version and a `u16` size.
///
/// # Safety
/// All zeros is a valid value, and no field crosses a multiple of 8 bytes.
pub unsafe trait SelfSized: Copy {
    /// A copy, with zeros for whatever the caller's struct lacks, and whether it lacked nothing.
    ///
    /// # Safety
    /// `source` is null, or readable for the size that it states.
    #[inline]
    unsafe fn read(source: *const Self) -> (Self, bool) {
        // SAFETY: only the stated size is read, and zeros are valid for the rest.
        unsafe {
            let stated = source.cast::<u16>().as_ref().map_or(0, |_| {
                usize::from(source.cast::<u16>().add(1).read_unaligned())
            });
            if stated >= size_of::<Self>() {
                return (source.read_unaligned(), true);
            }
            let mut copy: Self = mem::zeroed();
            // Whole words only: half a pointer is worse than none.
            ptr::copy_nonoverlapping(source.cast::<u8>(), (&raw mut copy).cast(), stated & !7);
            (copy, false)
        }
    }
}

// SAFETY: naturally aligned integers and a raw pointer.
unsafe impl SelfSized for EventAttributes {}
// SAFETY: naturally aligned integers and a raw pointer.
unsafe impl SelfSized for ResourceAttributes {}
