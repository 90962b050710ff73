use std::mem::offset_of;

use cupti_sys::callback::{
    self, ApiData, GraphData, GraphExecUpdateParams, ResourceData, domain, resource,
};
use cupti_sys::record::{self, OperationLayout, kind, offset};
use cupti_sys::{Flush, driver_api, result};

use super::{Claims, same_constants, same_fields};
use crate::harness::Cuda;

/// The numbers in the names of the structs that a release fills in.
struct Revisions {
    kernel: u32,
    copy: u32,
    memset: u32,
    peer_copy: u32,
    device: u32,
}

fn claim_operation(claims: &mut Claims, c_type: &str, ours: &OperationLayout) {
    claims.field(c_type, "start", ours.start, 8);
    claims.field(c_type, "end", ours.end, 8);
    claims.field(c_type, "deviceId", ours.device, 4);
    claims.field(c_type, "contextId", ours.context, 4);
    claims.field(c_type, "streamId", ours.stream, 4);
    claims.field(c_type, "correlationId", ours.correlation, 4);
    claims.field(c_type, "graphNodeId", ours.graph_node, 8);
    claims.field(c_type, "graphId", ours.graph, 4);
}

fn claim_records(claims: &mut Claims, revisions: &Revisions) {
    same_constants!(claims, kind, "CUPTI_ACTIVITY_KIND_" {
        MEMCPY, MEMSET, KERNEL, DRIVER, RUNTIME, DEVICE, CONCURRENT_KERNEL, GRAPH_TRACE,
        PEER_MEMCPY = "MEMCPY2"
    });

    let kernel = &format!("CUpti_ActivityKernel{}", revisions.kernel);
    claim_operation(claims, kernel, &record::KERNEL);
    claims.field(kernel, "registersPerThread", offset::KERNEL_REGISTERS, 2);
    for (index, axis) in ["X", "Y", "Z"].iter().enumerate() {
        claims.field(
            kernel,
            &format!("grid{axis}"),
            offset::KERNEL_GRID + 4 * index,
            4,
        );
        claims.field(
            kernel,
            &format!("block{axis}"),
            offset::KERNEL_BLOCK + 4 * index,
            4,
        );
    }
    claims.field(
        kernel,
        "staticSharedMemory",
        offset::KERNEL_STATIC_SHARED,
        4,
    );
    claims.field(
        kernel,
        "dynamicSharedMemory",
        offset::KERNEL_DYNAMIC_SHARED,
        4,
    );
    claims.field(kernel, "name", offset::KERNEL_NAME, 8);

    let copy = &format!("CUpti_ActivityMemcpy{}", revisions.copy);
    let peer_copy = &format!("CUpti_ActivityMemcpyPtoP{}", revisions.peer_copy);
    claim_operation(claims, copy, &record::TRANSFER);
    claim_operation(claims, peer_copy, &record::PEER_TRANSFER);
    for either in [copy, peer_copy] {
        claims.field(either, "bytes", offset::TRANSFER_BYTES, 8);
        claims.field(either, "copyKind", offset::COPY_KIND, 1);
        claims.field(either, "srcKind", offset::COPY_SOURCE_MEMORY, 1);
        claims.field(either, "dstKind", offset::COPY_DESTINATION_MEMORY, 1);
    }
    claims.field(peer_copy, "srcDeviceId", offset::PEER_SOURCE_DEVICE, 4);
    claims.field(peer_copy, "dstDeviceId", offset::PEER_DESTINATION_DEVICE, 4);

    let memset = &format!("CUpti_ActivityMemset{}", revisions.memset);
    claim_operation(claims, memset, &record::TRANSFER);
    claims.field(memset, "bytes", offset::TRANSFER_BYTES, 8);
    claims.field(memset, "value", offset::MEMSET_VALUE, 4);
    claims.field(memset, "memoryKind", offset::MEMSET_MEMORY, 2);

    let device = &format!("CUpti_ActivityDevice{}", revisions.device);
    claims.field(device, "globalMemorySize", offset::DEVICE_MEMORY, 8);
    claims.field(
        device,
        "numMultiprocessors",
        offset::DEVICE_MULTIPROCESSORS,
        4,
    );
    claims.field(
        device,
        "computeCapabilityMajor",
        offset::DEVICE_COMPUTE_MAJOR,
        4,
    );
    claims.field(
        device,
        "computeCapabilityMinor",
        offset::DEVICE_COMPUTE_MINOR,
        4,
    );
    claims.field(device, "id", offset::DEVICE_ID, 4);
    claims.field(device, "uuid", offset::DEVICE_UUID, 16);
    claims.field(device, "name", offset::DEVICE_NAME, 8);
}

fn claim_callbacks(claims: &mut Claims, release: u32) {
    same_constants!(claims, result, "CUPTI_" {
        SUCCESS,
        NOT_INITIALIZED = "ERROR_NOT_INITIALIZED",
        INSUFFICIENT_PRIVILEGES = "ERROR_INSUFFICIENT_PRIVILEGES",
        MULTIPLE_SUBSCRIBERS = "ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED",
    });
    claims.equals("CUPTI_ACTIVITY_FLAG_FLUSH_FORCED", Flush::Forced as u32);
    claims.equals(
        "CUPTI_ACTIVITY_ATTR_MEM_ALLOCATION_TYPE_HOST_PINNED",
        cupti_sys::HOST_PINNED_ATTRIBUTE,
    );
    same_constants!(claims, callback, "CUPTI_" { API_ENTER });
    same_constants!(claims, domain, "CUPTI_CB_DOMAIN_" { DRIVER_API, RESOURCE });
    same_constants!(claims, resource, "CUPTI_CBID_RESOURCE_" {
        CONTEXT_CREATED, STREAM_CREATED,
        GRAPH_CREATED, GRAPH_DESTROY_STARTING, GRAPHNODE_CREATED, GRAPHNODE_DESTROY_STARTING,
        GRAPHEXEC_CREATE_STARTING, GRAPHEXEC_CREATED, GRAPHNODE_CLONED,
    });
    same_fields!(claims, ApiData, "CUpti_CallbackData" {
        site = "callbackSite", function_name = "functionName", params = "functionParams",
        return_value = "functionReturnValue", symbol_name = "symbolName", context = "context",
        context_uid = "contextUid", correlation_data = "correlationData",
        correlation_id = "correlationId",
    });
    same_fields!(claims, ResourceData, "CUpti_ResourceData" {
        context = "context", stream = "resourceHandle.stream", descriptor = "resourceDescriptor",
    });
    same_fields!(claims, GraphData, "CUpti_GraphData" {
        graph = "graph", original_graph = "originalGraph",
        node = "node", original_node = "originalNode", executable = "graphExec",
    });
    same_fields!(claims, GraphExecUpdateParams, "cuGraphExecUpdate_params" {
        executable = "hGraphExec", graph = "hGraph",
    });
    if release >= 12020 {
        same_constants!(claims, domain, "CUPTI_CB_DOMAIN_" { STATE });
        same_constants!(claims, callback, "CUPTI_CBID_" { STATE_FATAL_ERROR });
        same_fields!(claims, GraphExecUpdateParams, "cuGraphExecUpdate_v2_params" {
            executable = "hGraphExec", graph = "hGraph",
        });
    }
}

/// `id_count` is the release's `CUPTI_DRIVER_TRACE_CBID_SIZE`: it lacks the functions from there on.
fn claim_driver_functions(claims: &mut Claims, id_count: u32) {
    claims.equals("CUPTI_DRIVER_TRACE_CBID_SIZE", id_count);
    for api in driver_api::ALL.iter().filter(|api| api.id < id_count) {
        claims.equals(format!("CUPTI_DRIVER_TRACE_CBID_{}", api.name), api.id);
        let handle = match api.kind {
            _ if api.name == "cuGraphLaunch_ptsz" => "hGraphExec",
            driver_api::ApiKind::GraphLaunch => "hGraph",
            _ if api.name.ends_with("MultiDevice") => "launchParamsList",
            _ => "f",
        };
        if let Some(position) = api.handle_field() {
            let parameters = format!("{}_params", api.name);
            claims.field(&parameters, handle, position * size_of::<usize>(), 8);
        }
    }
}

impl Revisions {
    fn of(cuda: Cuda) -> Self {
        let [kernel, copy, memset, peer_copy, device] = match cuda {
            Cuda::V11_8 => [8, 5, 4, 4, 4],
            Cuda::V12_0 | Cuda::V12_1 => [9, 5, 4, 4, 4],
            Cuda::V12_4 => [9, 5, 4, 4, 5],
            Cuda::V12_9 => [9, 6, 4, 4, 5],
            Cuda::V13_0 => [10, 6, 4, 4, 5],
            Cuda::V13_5 => [13, 7, 5, 5, 6],
        };
        Self {
            kernel,
            copy,
            memset,
            peer_copy,
            device,
        }
    }
}

pub(super) fn driver_id_count(cuda: Cuda) -> u32 {
    match cuda {
        Cuda::V11_8 => 677,
        Cuda::V12_0 => 701,
        Cuda::V12_1 => 712,
        Cuda::V12_4 => 754,
        Cuda::V12_9 => 784,
        Cuda::V13_0 => 807,
        Cuda::V13_5 => 877,
    }
}

fn claims(release: u32, id_count: u32, revisions: Revisions) -> Claims {
    let mut claims = Claims::about(&["cupti.h"]);
    claims.equals("CUDA_VERSION", release);
    claim_records(&mut claims, &revisions);
    claim_callbacks(&mut claims, release);
    claim_driver_functions(&mut claims, id_count);
    claims
}

#[test]
fn matches_the_headers_of_every_release_on_each_architecture() {
    for (cuda, arch) in Cuda::shipped() {
        let mut claims = claims(
            cuda.driver_version(),
            driver_id_count(cuda),
            Revisions::of(cuda),
        );
        claims.equals("CUPTI_API_VERSION", cuda.cupti_version());
        claims.check(cuda, arch);
    }
}

#[test]
fn the_newest_headers_have_every_driver_function() {
    let id_count = driver_id_count(Cuda::NEWEST);
    assert!(driver_api::ALL.iter().all(|api| api.id < id_count));
}

#[test]
fn matches_the_bindings_of_cudarc() {
    use cudarc::cupti::sys;

    macro_rules! assert_layout {
        ($ours:expr, $theirs:ty) => {
            assert_eq!($ours.start, offset_of!($theirs, start));
            assert_eq!($ours.end, offset_of!($theirs, end));
            assert_eq!($ours.device, offset_of!($theirs, deviceId));
            assert_eq!($ours.context, offset_of!($theirs, contextId));
            assert_eq!($ours.stream, offset_of!($theirs, streamId));
            assert_eq!($ours.correlation, offset_of!($theirs, correlationId));
            assert_eq!($ours.graph_node, offset_of!($theirs, graphNodeId));
            assert_eq!($ours.graph, offset_of!($theirs, graphId));
        };
    }
    assert_layout!(record::KERNEL, sys::CUpti_ActivityKernel8);
    assert_layout!(record::TRANSFER, sys::CUpti_ActivityMemcpy5);
    assert_layout!(record::TRANSFER, sys::CUpti_ActivityMemset4);
    assert_layout!(record::PEER_TRANSFER, sys::CUpti_ActivityMemcpyPtoP4);
    assert_eq!(size_of::<ApiData>(), size_of::<sys::CUpti_CallbackData>());
    assert_eq!(
        size_of::<ResourceData>(),
        size_of::<sys::CUpti_ResourceData>()
    );
}
