//! The structs and numbers of NVIDIA's headers that PC sampling needs.

use std::ffi::{c_char, c_int, c_uint, c_void};

use super::Context;

/// `CUPTI_STALL_REASON_STRING_SIZE`.
pub const NAME_BYTES: usize = 128;

/// `CUdevice_attribute`.
pub const CLOCK_RATE: c_int = 13;
pub const MULTIPROCESSOR_COUNT: c_int = 16;
pub const COMPUTE_CAPABILITY_MAJOR: c_int = 75;

/// `CUevent_flags`.
pub const EVENT_DISABLE_TIMING: c_uint = 2;

/// `CUpti_PCSamplingCollectionMode`.
pub const CONTINUOUS: u32 = 1;
pub const KERNEL_SERIALIZED: u32 = 2;

/// `CUpti_PCSamplingConfigurationAttributeType`.
pub mod attribute {
    pub const SAMPLING_PERIOD: u32 = 1;
    pub const STALL_REASON: u32 = 2;
    pub const HARDWARE_BUFFER_SIZE: u32 = 4;
    pub const COLLECTION_MODE: u32 = 5;
    pub const ENABLE_START_STOP_CONTROL: u32 = 6;
    pub const SAMPLING_DATA_BUFFER: u32 = 8;
    pub const SLEEP_SPAN: u32 = 9;
}

/// `CUpti_PCSamplingStallReason`.
#[derive(Default, Clone, Copy)]
#[repr(C, align(8))]
pub struct Stall {
    pub reason: u32,
    pub samples: u32,
}

/// `CUpti_PCSamplingPCData`.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct PcData {
    pub size: usize,
    pub cubin: u64,
    pub offset: u64,
    pub function_index: u32,
    pub padding: u32,
    pub function_name: *const c_char,
    pub stall_count: usize,
    pub stalls: *mut Stall,
    pub correlation: u32,
}

/// `CUpti_PCSamplingData`.
#[repr(C)]
pub struct Data {
    pub size: usize,
    pub capacity: usize,
    pub total_samples: u64,
    pub dropped_samples: u64,
    pub count: usize,
    pub remaining: usize,
    pub range: u64,
    pub pcs: *mut PcData,
    pub undescribed_samples: u64,
    pub hardware_buffer_full: u8,
}

/// `CUpti_PCSamplingConfigurationInfo`. Its value is a union of little-endian numbers.
#[repr(C)]
pub struct Attribute {
    pub kind: u32,
    pub status: u32,
    pub value: [usize; 3],
}

impl Attribute {
    pub(super) fn new(kind: u32, [first, second]: [usize; 2]) -> Self {
        Self {
            kind,
            status: 0,
            value: [first, second, 0],
        }
    }

    pub(super) fn number(kind: u32, value: usize) -> Self {
        Self::new(kind, [value, 0])
    }
}

macro_rules! params {
    ($($(#[$doc:meta])* $name:ident { $($field:ident: $type:ty),* })*) => {$(
        $(#[$doc])*
        #[repr(C)]
        pub struct $name {
            pub size: usize,
            pub private: *mut c_void,
            $(pub $field: $type,)*
        }
    )*};
}

params! {
    /// `CUpti_Profiler_Initialize_Params`.
    InitializeParams {}
    /// `CUpti_Profiler_GetCounterAvailability_Params`, as far as CUDA 12.4 has it.
    AvailabilityParams { context: Context, image_bytes: usize, image: *mut u8 }
    /// `CUpti_PCSamplingEnableParams`, and the same for `Start` and `Disable`.
    ContextParams { context: Context }
    /// `CUpti_PCSamplingGetNumStallReasonsParams`.
    ReasonCountParams { context: Context, count: *mut usize }
    /// `CUpti_PCSamplingGetStallReasonsParams`.
    ReasonParams { context: Context, count: usize, indices: *mut u32, names: *mut *mut c_char }
    /// `CUpti_PCSamplingConfigurationInfoParams`.
    ConfigurationParams { context: Context, count: usize, attributes: *mut Attribute }
    /// `CUpti_PCSamplingGetDataParams`.
    DataParams { context: Context, data: *mut Data }
}
