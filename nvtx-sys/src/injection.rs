//! Each library that uses NVTX has its own tables, and offers them once, at its first NVTX call.

use std::ffi::{c_int, c_uint, c_void};
use std::ptr;

/// The argument of `InitializeInjectionNvtx2`.
pub type GetExportTable = unsafe extern "C" fn(u32) -> *const c_void;

/// `NVTX_ETID_CALLBACKS`.
pub const EXPORT_TABLE_CALLBACKS: u32 = 1;

/// `NvtxExportTableCallbacks`.
#[repr(C)]
pub struct ExportTableCallbacks {
    pub struct_size: usize,
    pub get_module_function_table:
        Option<unsafe extern "C" fn(u32, *mut *const *mut *const (), *mut c_uint) -> c_int>,
}

/// `NvtxCallbackIdCore`.
pub mod core {
    pub const MODULE: u32 = 1;
    pub const MARK_EX: usize = 1;
    pub const MARK_A: usize = 2;
    pub const MARK_W: usize = 3;
    pub const RANGE_START_EX: usize = 4;
    pub const RANGE_START_A: usize = 5;
    pub const RANGE_START_W: usize = 6;
    pub const RANGE_END: usize = 7;
    pub const RANGE_PUSH_EX: usize = 8;
    pub const RANGE_PUSH_A: usize = 9;
    pub const RANGE_PUSH_W: usize = 10;
    pub const RANGE_POP: usize = 11;
    pub const NAME_CATEGORY_A: usize = 12;
    pub const NAME_CATEGORY_W: usize = 13;
    pub const NAME_OS_THREAD_A: usize = 14;
    pub const NAME_OS_THREAD_W: usize = 15;
}

/// `NvtxCallbackIdCore2`.
pub mod core2 {
    pub const MODULE: u32 = 5;
    pub const DOMAIN_MARK_EX: usize = 1;
    pub const DOMAIN_RANGE_START_EX: usize = 2;
    pub const DOMAIN_RANGE_END: usize = 3;
    pub const DOMAIN_RANGE_PUSH_EX: usize = 4;
    pub const DOMAIN_RANGE_POP: usize = 5;
    pub const DOMAIN_RESOURCE_CREATE: usize = 6;
    pub const DOMAIN_NAME_CATEGORY_A: usize = 8;
    pub const DOMAIN_NAME_CATEGORY_W: usize = 9;
    pub const DOMAIN_REGISTER_STRING_A: usize = 10;
    pub const DOMAIN_REGISTER_STRING_W: usize = 11;
    pub const DOMAIN_CREATE_A: usize = 12;
    pub const DOMAIN_CREATE_W: usize = 13;
}

/// `NvtxCallbackIdCuda`.
pub mod cuda {
    pub const MODULE: u32 = 2;
    pub const NAME_DEVICE_A: usize = 1;
    pub const NAME_DEVICE_W: usize = 2;
    pub const NAME_CONTEXT_A: usize = 3;
    pub const NAME_CONTEXT_W: usize = 4;
    pub const NAME_STREAM_A: usize = 5;
    pub const NAME_STREAM_W: usize = 6;
    pub const NAME_EVENT_A: usize = 7;
    pub const NAME_EVENT_W: usize = 8;
}

/// `NvtxCallbackIdCudaRt`.
pub mod cudart {
    pub const MODULE: u32 = 4;
    pub const NAME_DEVICE_A: usize = 1;
    pub const NAME_DEVICE_W: usize = 2;
    pub const NAME_STREAM_A: usize = 3;
    pub const NAME_STREAM_W: usize = 4;
    pub const NAME_EVENT_A: usize = 5;
    pub const NAME_EVENT_W: usize = 6;
}

/// A slot, and the function to put in it.
pub type Hook = (usize, *const ());

/// Fills in one module's table. NVTX turns the slots left alone into no-ops.
///
/// # Safety
/// `get_export_table` came from NVTX, and each hook has its slot's signature.
pub unsafe fn install(get_export_table: GetExportTable, module: u32, hooks: &[Hook]) -> Option<()> {
    let (mut table, mut size) = (ptr::null(), 0);
    // SAFETY: NVTX answers with null or its static tables, whose `size` entries are null or
    // point to writable function pointers.
    unsafe {
        let callbacks = get_export_table(EXPORT_TABLE_CALLBACKS).cast::<ExportTableCallbacks>();
        let get_table = callbacks.as_ref()?.get_module_function_table?;
        if get_table(module, &mut table, &mut size) == 0 || table.is_null() {
            return None;
        }
        for &(slot, hook) in hooks.iter().filter(|(slot, _)| *slot < size as usize) {
            if let Some(function) = table.add(slot).read().as_mut() {
                *function = hook;
            }
        }
    }
    Some(())
}

/// `nvtxExtModuleSegment_t`.
#[repr(C)]
pub struct ExtensionSegment {
    pub id: usize,
    pub slot_count: usize,
    pub slots: *mut *const (),
}

/// The start of `nvtxExtModuleInfo_t`, the argument of `InitializeInjectionNvtxExtension`.
#[repr(C)]
pub struct ExtensionModule {
    pub nvtx_version: u16,
    pub struct_size: u16,
    pub module_id: u16,
    pub compat_id: u16,
    pub segment_count: usize,
    pub segments: *const ExtensionSegment,
}

impl ExtensionModule {
    /// Fills in the module's first segment.
    ///
    /// # Safety
    /// `self` came from NVTX, and each hook has its slot's signature.
    pub unsafe fn install(&self, hooks: &[Hook]) -> Option<()> {
        // SAFETY: NVTX passes `segment_count` segments, each with `slot_count` writable slots.
        unsafe {
            let segment = self.segments.as_ref().filter(|_| self.segment_count > 0)?;
            for &(slot, hook) in hooks.iter().filter(|(slot, _)| *slot < segment.slot_count) {
                *segment.slots.add(slot).as_mut()? = hook;
            }
        }
        Some(())
    }
}
