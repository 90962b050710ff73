use std::fs;

use cupti_sys::callback::{ModuleData, resource};
use cupti_sys::pc_sampling::FIRST_VERSION;
use cupti_sys::pc_sampling::calls::{self, error};
use cupti_sys::pc_sampling::layout::{
    self, Attribute, AvailabilityParams, ConfigurationParams, ContextParams, Data, DataParams,
    InitializeParams, PcData, ReasonCountParams, ReasonParams, Stall, attribute,
};
use cupti_sys::result;

use super::cupti::driver_id_count;
use super::{Claims, same_constants, same_fields};
use crate::harness::{Arch, Cuda};

/// Also claims that the whole has the size that CUPTI checks, or that arrays of it rely on.
macro_rules! same_struct {
    ($claims:ident, $ours:ty, $theirs:literal, $size:literal $fields:tt) => {
        same_fields!($claims, $ours, $theirs $fields);
        $claims.equals($size.replace('_', $theirs), size_of::<$ours>());
    };
}

fn claim_data(claims: &mut Claims) {
    same_struct!(claims, Stall, "CUpti_PCSamplingStallReason", "sizeof(_)" {
        reason = "pcSamplingStallReasonIndex", samples = "samples"
    });
    same_struct!(claims, PcData, "CUpti_PCSamplingPCData", "sizeof(_)" {
        size = "size", cubin = "cubinCrc", offset = "pcOffset", function_index = "functionIndex",
        function_name = "functionName", stall_count = "stallReasonCount", stalls = "stallReason",
        correlation = "correlationId"
    });
    same_struct!(claims, Data, "CUpti_PCSamplingData", "sizeof(_)" {
        size = "size", capacity = "collectNumPcs", total_samples = "totalSamples",
        dropped_samples = "droppedSamples", count = "totalNumPcs", remaining = "remainingNumPcs",
        range = "rangeId", pcs = "pPcData", undescribed_samples = "nonUsrKernelsTotalSamples",
        hardware_buffer_full = "hardwareBufferFull"
    });
    same_struct!(claims, Attribute, "CUpti_PCSamplingConfigurationInfo", "sizeof(_)" {
        kind = "attributeType", status = "attributeStatus", value = "attributeData"
    });
    let reasons = "attributeData.stallReasonData.pStallReasonIndex";
    claims.offset("CUpti_PCSamplingConfigurationInfo", reasons, 16);
    same_fields!(claims, ModuleData, "CUpti_ModuleResourceData" {
        id = "moduleId", cubin_bytes = "cubinSize", cubin = "pCubin"
    });
}

fn claim_parameters(claims: &mut Claims) {
    same_struct!(claims, InitializeParams, "CUpti_Profiler_Initialize_Params", "sizeof(_)" {
        size = "structSize", private = "pPriv"
    });
    // It has grown since, and CUPTI goes by the size that it is given.
    same_fields!(claims, AvailabilityParams, "CUpti_Profiler_GetCounterAvailability_Params" {
        context = "ctx", image_bytes = "counterAvailabilityImageSize", image = "pCounterAvailabilityImage"
    });
    same_struct!(claims, ContextParams, "CUpti_PCSamplingEnableParams", "_Size" { context = "ctx" });
    same_struct!(claims, ContextParams, "CUpti_PCSamplingStartParams", "_Size" { context = "ctx" });
    same_struct!(claims, ContextParams, "CUpti_PCSamplingDisableParams", "_Size" { context = "ctx" });
    same_struct!(claims, ReasonCountParams, "CUpti_PCSamplingGetNumStallReasonsParams", "_Size" {
        context = "ctx", count = "numStallReasons"
    });
    same_struct!(claims, ReasonParams, "CUpti_PCSamplingGetStallReasonsParams", "_Size" {
        context = "ctx", count = "numStallReasons", indices = "stallReasonIndex", names = "stallReasons"
    });
    same_struct!(claims, ConfigurationParams, "CUpti_PCSamplingConfigurationInfoParams", "_Size" {
        context = "ctx", count = "numAttributes", attributes = "pPCSamplingConfigurationInfo"
    });
    same_struct!(claims, DataParams, "CUpti_PCSamplingGetDataParams", "_Size" {
        context = "ctx", data = "pcSamplingData"
    });
}

fn claims(id_count: u32) -> Claims {
    let mut claims = Claims::about(&["cupti.h", "cupti_pcsampling.h", "cupti_profiler_target.h"]);
    claim_data(&mut claims);
    claim_parameters(&mut claims);
    same_constants!(claims, layout, "CUPTI_PC_SAMPLING_COLLECTION_MODE_" { CONTINUOUS, KERNEL_SERIALIZED });
    same_constants!(claims, layout, "CUPTI_" { NAME_BYTES = "STALL_REASON_STRING_SIZE" });
    same_constants!(claims, layout, "CU_DEVICE_ATTRIBUTE_" {
        CLOCK_RATE, MULTIPROCESSOR_COUNT, COMPUTE_CAPABILITY_MAJOR
    });
    same_constants!(claims, attribute, "CUPTI_PC_SAMPLING_CONFIGURATION_ATTR_TYPE_" {
        SAMPLING_PERIOD, STALL_REASON, HARDWARE_BUFFER_SIZE, COLLECTION_MODE, SAMPLING_DATA_BUFFER,
        ENABLE_START_STOP_CONTROL, SLEEP_SPAN = "WORKER_THREAD_PERIODIC_SLEEP_SPAN"
    });
    same_constants!(claims, resource, "CUPTI_CBID_RESOURCE_" {
        CONTEXT_DESTROY_STARTING, MODULE_LOADED, MODULE_UNLOAD_STARTING
    });
    same_constants!(claims, result, "CUPTI_ERROR_" {
        OUT_OF_MEMORY, HARDWARE_BUSY, VIRTUALIZED_DEVICE_INSUFFICIENT_PRIVILEGES, UNKNOWN
    });
    same_constants!(claims, layout, "CU_" { EVENT_DISABLE_TIMING });
    same_constants!(claims, error, "CUDA_ERROR_" {
        NOT_READY, STREAM_CAPTURE_INVALIDATED, STREAM_CAPTURE_UNJOINED
    });
    // Before that function existed, its id stood under another name.
    let exists = |name, id| {
        id < id_count && (name != "cuStreamBeginCaptureToCig" || id_count == calls::KNOWN_IDS)
    };
    for (name, id) in calls::WITH_ROLES
        .iter()
        .filter(|&&(name, id)| exists(name, id))
    {
        claims.equals(format!("CUPTI_DRIVER_TRACE_CBID_{name}"), id);
    }
    claims
}

#[test]
fn every_function_that_begins_or_ends_a_capture_has_its_role() {
    assert_eq!(calls::KNOWN_IDS, driver_id_count(Cuda::NEWEST));
    let header = Cuda::NEWEST
        .headers(Arch::X86_64)
        .into_iter()
        .find_map(|folder| fs::read_to_string(folder.join("cupti_driver_cbid.h")).ok())
        .unwrap();
    let functions = header.lines().filter_map(|line| {
        let (name, id) = line
            .trim()
            .strip_prefix("CUPTI_DRIVER_TRACE_CBID_")?
            .split_once('=')?;
        let role = calls::role_by_name(name.trim().as_bytes())?;
        Some((name, id.trim_matches([' ', ',']).parse().ok()?, role))
    });
    let check = |&(name, id, role): &_| assert_eq!(calls::role_of(id), Some(role), "{name}");
    assert_eq!(functions.inspect(check).count(), 14);
}

#[test]
fn matches_the_headers_of_every_release_that_is_sampled() {
    for (cuda, arch) in Cuda::shipped() {
        if cuda.cupti_version() >= FIRST_VERSION {
            claims(driver_id_count(cuda)).check(cuda, arch);
        }
    }
}
