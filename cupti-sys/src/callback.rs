//! What CUPTI passes to a subscriber. Any pointer in these structs may be null.

use std::ffi::{c_char, c_void};

/// `CUpti_CallbackDomain`.
pub mod domain {
    pub const DRIVER_API: u32 = 1;
    pub const RESOURCE: u32 = 3;
    pub const STATE: u32 = 6;
}

/// `CUpti_CallbackIdResource`.
pub mod resource {
    pub const CONTEXT_CREATED: u32 = 1;
    pub const CONTEXT_DESTROY_STARTING: u32 = 2;
    pub const STREAM_CREATED: u32 = 3;
    pub const MODULE_LOADED: u32 = 6;
    pub const MODULE_UNLOAD_STARTING: u32 = 7;
    pub const GRAPH_CREATED: u32 = 9;
    pub const GRAPH_DESTROY_STARTING: u32 = 10;
    pub const GRAPHNODE_CREATED: u32 = 13;
    pub const GRAPHNODE_DESTROY_STARTING: u32 = 14;
    pub const GRAPHEXEC_CREATE_STARTING: u32 = 17;
    pub const GRAPHEXEC_CREATED: u32 = 18;
    pub const GRAPHNODE_CLONED: u32 = 20;
}

/// `CUPTI_CBID_STATE_FATAL_ERROR`, from CUDA 12.2: CUPTI has shut itself down.
pub const STATE_FATAL_ERROR: u32 = 1;

/// `CUPTI_API_ENTER`.
pub const API_ENTER: u32 = 0;

/// `CUpti_CallbackData`.
#[repr(C)]
pub struct ApiData {
    pub site: u32,
    pub function_name: *const c_char,
    pub params: *const c_void,
    pub return_value: *const u32,
    pub symbol_name: *const c_char,
    pub context: *mut c_void,
    pub context_uid: u32,
    pub correlation_data: *mut u64,
    pub correlation_id: u32,
}

/// `CUpti_ResourceData`.
#[repr(C)]
pub struct ResourceData {
    pub context: *mut c_void,
    pub stream: *mut c_void,
    pub descriptor: *const c_void,
}

/// `CUpti_GraphData`, the descriptor of graph and node callbacks.
#[repr(C)]
pub struct GraphData {
    pub graph: *mut c_void,
    pub original_graph: *mut c_void,
    pub node: *mut c_void,
    pub original_node: *mut c_void,
    pub node_type: u32,
    pub dependency: *mut c_void,
    pub executable: *mut c_void,
}

/// `CUpti_ModuleResourceData`, the descriptor of module callbacks.
#[repr(C)]
pub struct ModuleData {
    pub id: u32,
    pub cubin_bytes: usize,
    pub cubin: *const u8,
}

/// The start of `cuGraphExecUpdate_params`, in both its versions.
#[repr(C)]
pub struct GraphExecUpdateParams {
    pub executable: *mut c_void,
    pub graph: *mut c_void,
}
