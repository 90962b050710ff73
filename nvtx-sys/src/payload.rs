//! The payload extension: binary data on events, laid out by registered schemas.

use std::ffi::{c_char, c_void};

pub const MODULE_ID: u16 = 2;
/// Ids that a tool hands out start here; those below are the program's own.
pub const DYNAMIC_SCHEMA_ID_START: u64 = 1 << 32;

/// `NVTX3EXT_CBID_*`.
pub mod slot {
    pub const SCHEMA_REGISTER: usize = 0;
    pub const ENUM_REGISTER: usize = 1;
    pub const MARK: usize = 2;
    pub const RANGE_PUSH: usize = 3;
    pub const RANGE_POP: usize = 4;
    pub const RANGE_START: usize = 5;
    pub const RANGE_END: usize = 6;
    pub const DOMAIN_IS_ENABLED: usize = 7;
}

/// `NVTX_PAYLOAD_ENTRY_TYPE_*`.
pub mod entry_type {
    pub const CHAR: u64 = 1;
    pub const UCHAR: u64 = 2;
    pub const SHORT: u64 = 3;
    pub const USHORT: u64 = 4;
    pub const INT: u64 = 5;
    pub const UINT: u64 = 6;
    pub const LONG: u64 = 7;
    pub const ULONG: u64 = 8;
    pub const LONGLONG: u64 = 9;
    pub const ULONGLONG: u64 = 10;
    pub const INT8: u64 = 11;
    pub const UINT8: u64 = 12;
    pub const INT16: u64 = 13;
    pub const UINT16: u64 = 14;
    pub const INT32: u64 = 15;
    pub const UINT32: u64 = 16;
    pub const INT64: u64 = 17;
    pub const UINT64: u64 = 18;
    pub const FLOAT: u64 = 19;
    pub const DOUBLE: u64 = 20;
    pub const LONGDOUBLE: u64 = 21;
    pub const SIZE: u64 = 22;
    pub const ADDRESS: u64 = 23;
    pub const WCHAR: u64 = 24;
    pub const CHAR8: u64 = 25;
    pub const CHAR16: u64 = 26;
    pub const CHAR32: u64 = 27;
    pub const BYTE: u64 = 32;
    pub const INT128: u64 = 33;
    pub const UINT128: u64 = 34;
    pub const FLOAT16: u64 = 42;
    pub const FLOAT32: u64 = 43;
    pub const FLOAT64: u64 = 44;
    pub const FLOAT128: u64 = 45;
    pub const BF16: u64 = 50;
    pub const TF32: u64 = 52;
    pub const RANGE_ID: u64 = 67;
    pub const CATEGORY: u64 = 68;
    pub const COLOR_ARGB: u64 = 69;
    pub const SCOPE_ID: u64 = 70;
    pub const PID_UINT32: u64 = 71;
    pub const PID_UINT64: u64 = 72;
    pub const TID_UINT32: u64 = 73;
    pub const TID_UINT64: u64 = 74;
    pub const CSTRING: u64 = 75;
    pub const CSTRING_UTF8: u64 = 76;
    pub const NVTX_REGISTERED_STRING_HANDLE: u64 = 80;
}

/// `NVTX_PAYLOAD_ENTRY_FLAG_*`.
pub mod entry_flag {
    pub const POINTER: u64 = 1 << 1;
    pub const OFFSET_FROM_BASE: u64 = 1 << 2;
    pub const OFFSET_FROM_HERE: u64 = 1 << 3;
    pub const ARRAY_FIXED_SIZE: u64 = 1 << 4;
    pub const ARRAY_ZERO_TERMINATED: u64 = 2 << 4;
    pub const ARRAY_LENGTH_INDEX: u64 = 3 << 4;
    pub const IS_ARRAY: u64 = 7 << 4;
    pub const HIDE: u64 = 1 << 9;
    pub const EVENT_MESSAGE: u64 = 1 << 10;
}

/// `NVTX_PAYLOAD_SCHEMA_ATTR_FIELD_*`.
pub mod schema_field {
    pub const ENTRIES: u64 = 1 << 4;
    pub const STATIC_SIZE: u64 = 1 << 6;
    pub const ALIGNMENT: u64 = 1 << 7;
    pub const SCHEMA_ID: u64 = 1 << 8;
}

/// `NVTX_PAYLOAD_ENUM_ATTR_FIELD_*`.
pub mod enum_field {
    pub const ENTRIES: u64 = 1 << 2;
    pub const SCHEMA_ID: u64 = 1 << 5;
}

/// `NVTX_PAYLOAD_SCHEMA_TYPE_*`.
pub mod schema_type {
    pub const STATIC: u64 = 1;
    pub const DYNAMIC: u64 = 2;
}

/// `nvtxPayloadData_t`.
#[repr(C)]
pub struct PayloadData {
    pub schema_id: u64,
    /// `usize::MAX` asks the tool to work the size out.
    pub size: usize,
    pub payload: *const u8,
}

/// `nvtxPayloadSchemaEntry_t`.
#[repr(C)]
pub struct SchemaEntry {
    pub flags: u64,
    pub entry_type: u64,
    pub name: *const c_char,
    pub description: *const c_char,
    pub detail: u64,
    pub offset: u64,
    pub semantics: *const c_void,
    pub reserved: *const c_void,
}

/// The start of `nvtxPayloadSchemaAttr_t`.
#[repr(C)]
pub struct SchemaAttributes {
    pub field_mask: u64,
    pub name: *const c_char,
    pub schema_type: u64,
    pub flags: u64,
    pub entries: *const SchemaEntry,
    pub entry_count: usize,
    pub static_size: usize,
    pub pack_align: usize,
    pub schema_id: u64,
}

/// `nvtxPayloadEnum_t`.
#[repr(C)]
pub struct EnumEntry {
    pub name: *const c_char,
    pub value: u64,
    pub is_flag: i8,
}

/// The start of `nvtxPayloadEnumAttr_t`.
#[repr(C)]
pub struct EnumAttributes {
    pub field_mask: u64,
    pub name: *const c_char,
    pub entries: *const EnumEntry,
    pub entry_count: usize,
    pub size: usize,
    pub schema_id: u64,
}
