use nvtx_sys::attributes::{
    self, EventAttributes, ResourceAttributes, message_type, payload_type, resource_type,
};
use nvtx_sys::injection::{
    self, ExportTableCallbacks, ExtensionModule, ExtensionSegment, core, core2, cuda, cudart,
};
use nvtx_sys::payload::{
    self, EnumAttributes, EnumEntry, PayloadData, SchemaAttributes, SchemaEntry, entry_flag,
    entry_type, enum_field, schema_field, schema_type, slot,
};

use super::{Claims, same_constants, same_fields};

fn about_nvtx() -> Claims {
    Claims::about(&[
        "nvtx3/nvToolsExtCuda.h",
        "nvtx3/nvToolsExtCudaRt.h",
        "nvtx3/nvToolsExtPayload.h",
    ])
}

#[test]
fn attributes_match_the_headers() {
    let mut claims = about_nvtx();
    same_constants!(claims, attributes, "NVTX_" { COLOR_ARGB });
    same_constants!(claims, message_type, "NVTX_MESSAGE_TYPE_" { ASCII, UNICODE, REGISTERED });
    same_constants!(claims, payload_type, "NVTX_PAYLOAD_TYPE_" {
        UNSIGNED_INT64, INT64, DOUBLE, UNSIGNED_INT32, INT32, FLOAT, EXTENDED = "EXT",
    });
    same_constants!(claims, resource_type, "NVTX_RESOURCE_TYPE_" {
        NATIVE_THREAD = "GENERIC_THREAD_NATIVE", CUDA_DEVICE, CUDA_CONTEXT, CUDA_STREAM,
        CUDART_DEVICE, CUDART_STREAM,
    });
    same_fields!(claims, EventAttributes, "nvtxEventAttributes_t" {
        version = "version", size = "size", category = "category", color_type = "colorType",
        color = "color", payload_type = "payloadType", payload_count = "reserved0",
        payload = "payload", message_type = "messageType", message = "message",
    });
    same_fields!(claims, ResourceAttributes, "nvtxResourceAttributes_t" {
        version = "version", size = "size", identifier_type = "identifierType",
        identifier = "identifier", message_type = "messageType", message = "message",
    });
    claims.equals(
        "sizeof(nvtxEventAttributes_t)",
        size_of::<EventAttributes>(),
    );
    claims.equals(
        "sizeof(nvtxResourceAttributes_t)",
        size_of::<ResourceAttributes>(),
    );
    claims.check_on_both_architectures();
}

#[test]
fn injection_tables_match_the_headers() {
    let mut claims = about_nvtx();
    claims.equals("NVTX_ETID_CALLBACKS", injection::EXPORT_TABLE_CALLBACKS);
    claims.equals("NVTX_CB_MODULE_CORE", core::MODULE);
    claims.equals("NVTX_CB_MODULE_CORE2", core2::MODULE);
    claims.equals("NVTX_CB_MODULE_CUDA", cuda::MODULE);
    claims.equals("NVTX_CB_MODULE_CUDART", cudart::MODULE);
    same_constants!(claims, core, "NVTX_CBID_CORE_" {
        MARK_EX = "MarkEx", MARK_A = "MarkA", MARK_W = "MarkW",
        RANGE_START_EX = "RangeStartEx", RANGE_START_A = "RangeStartA",
        RANGE_START_W = "RangeStartW", RANGE_END = "RangeEnd",
        RANGE_PUSH_EX = "RangePushEx", RANGE_PUSH_A = "RangePushA",
        RANGE_PUSH_W = "RangePushW", RANGE_POP = "RangePop",
        NAME_CATEGORY_A = "NameCategoryA", NAME_CATEGORY_W = "NameCategoryW",
        NAME_OS_THREAD_A = "NameOsThreadA", NAME_OS_THREAD_W = "NameOsThreadW",
    });
    same_constants!(claims, core2, "NVTX_CBID_CORE2_Domain" {
        DOMAIN_MARK_EX = "MarkEx", DOMAIN_RANGE_START_EX = "RangeStartEx",
        DOMAIN_RANGE_END = "RangeEnd", DOMAIN_RANGE_PUSH_EX = "RangePushEx",
        DOMAIN_RANGE_POP = "RangePop", DOMAIN_RESOURCE_CREATE = "ResourceCreate",
        DOMAIN_NAME_CATEGORY_A = "NameCategoryA", DOMAIN_NAME_CATEGORY_W = "NameCategoryW",
        DOMAIN_REGISTER_STRING_A = "RegisterStringA", DOMAIN_REGISTER_STRING_W = "RegisterStringW",
        DOMAIN_CREATE_A = "CreateA", DOMAIN_CREATE_W = "CreateW",
    });
    same_constants!(claims, cuda, "NVTX_CBID_CUDA_NameCu" {
        NAME_DEVICE_A = "DeviceA", NAME_DEVICE_W = "DeviceW",
        NAME_CONTEXT_A = "ContextA", NAME_CONTEXT_W = "ContextW",
        NAME_STREAM_A = "StreamA", NAME_STREAM_W = "StreamW",
        NAME_EVENT_A = "EventA", NAME_EVENT_W = "EventW",
    });
    same_constants!(claims, cudart, "NVTX_CBID_CUDART_NameCuda" {
        NAME_DEVICE_A = "DeviceA", NAME_DEVICE_W = "DeviceW",
        NAME_STREAM_A = "StreamA", NAME_STREAM_W = "StreamW",
        NAME_EVENT_A = "EventA", NAME_EVENT_W = "EventW",
    });
    same_fields!(claims, ExportTableCallbacks, "NvtxExportTableCallbacks" {
        struct_size = "struct_size", get_module_function_table = "GetModuleFunctionTable",
    });
    same_fields!(claims, ExtensionSegment, "nvtxExtModuleSegment_t" {
        id = "segmentId", slot_count = "slotCount", slots = "functionSlots",
    });
    same_fields!(claims, ExtensionModule, "nvtxExtModuleInfo_t" {
        nvtx_version = "nvtxVer", struct_size = "structSize", module_id = "moduleId",
        compat_id = "compatId", segment_count = "segmentsCount", segments = "segments",
    });
    claims.check_on_both_architectures();
}

#[test]
fn payload_types_match_the_headers() {
    let mut claims = about_nvtx();
    same_constants!(claims, payload, "NVTX_" {
        MODULE_ID = "EXT_PAYLOAD_MODULEID",
        DYNAMIC_SCHEMA_ID_START = "PAYLOAD_SCHEMA_ID_DYNAMIC_START",
    });
    same_constants!(claims, slot, "NVTX3EXT_CBID_nvtx" {
        SCHEMA_REGISTER = "PayloadSchemaRegister", ENUM_REGISTER = "PayloadEnumRegister",
        MARK = "MarkPayload", RANGE_PUSH = "RangePushPayload", RANGE_POP = "RangePopPayload",
        RANGE_START = "RangeStartPayload", RANGE_END = "RangeEndPayload",
        DOMAIN_IS_ENABLED = "DomainIsEnabled",
    });
    same_constants!(claims, entry_type, "NVTX_PAYLOAD_ENTRY_TYPE_" {
        CHAR, UCHAR, SHORT, USHORT, INT, UINT, LONG, ULONG, LONGLONG, ULONGLONG,
        INT8, UINT8, INT16, UINT16, INT32, UINT32, INT64, UINT64, FLOAT, DOUBLE, LONGDOUBLE,
        SIZE, ADDRESS, WCHAR, CHAR8, CHAR16, CHAR32, BYTE, INT128, UINT128,
        FLOAT16, FLOAT32, FLOAT64, FLOAT128, BF16, TF32, RANGE_ID, CATEGORY, COLOR_ARGB, SCOPE_ID,
        PID_UINT32, PID_UINT64, TID_UINT32, TID_UINT64, CSTRING, CSTRING_UTF8,
        NVTX_REGISTERED_STRING_HANDLE,
    });
    same_constants!(claims, entry_flag, "NVTX_PAYLOAD_ENTRY_FLAG_" {
        POINTER, OFFSET_FROM_BASE, OFFSET_FROM_HERE, ARRAY_FIXED_SIZE, ARRAY_ZERO_TERMINATED,
        ARRAY_LENGTH_INDEX, IS_ARRAY, HIDE, EVENT_MESSAGE,
    });
    same_constants!(claims, schema_field, "NVTX_PAYLOAD_SCHEMA_ATTR_FIELD_" {
        ENTRIES, STATIC_SIZE, ALIGNMENT, SCHEMA_ID,
    });
    same_constants!(claims, enum_field, "NVTX_PAYLOAD_ENUM_ATTR_FIELD_" { ENTRIES, SCHEMA_ID });
    same_constants!(claims, schema_type, "NVTX_PAYLOAD_SCHEMA_TYPE_" { STATIC, DYNAMIC });
    same_fields!(claims, PayloadData, "nvtxPayloadData_t" {
        schema_id = "schemaId", size = "size", payload = "payload",
    });
    same_fields!(claims, SchemaEntry, "nvtxPayloadSchemaEntry_t" {
        flags = "flags", entry_type = "type", name = "name", description = "description",
        detail = "arrayOrUnionDetail", offset = "offset",
    });
    same_fields!(claims, SchemaAttributes, "nvtxPayloadSchemaAttr_t" {
        field_mask = "fieldMask", name = "name", schema_type = "type", flags = "flags",
        entries = "entries", entry_count = "numEntries", static_size = "payloadStaticSize",
        pack_align = "packAlign", schema_id = "schemaId",
    });
    same_fields!(claims, EnumEntry, "nvtxPayloadEnum_t" {
        name = "name", value = "value", is_flag = "isFlag",
    });
    same_fields!(claims, EnumAttributes, "nvtxPayloadEnumAttr_t" {
        field_mask = "fieldMask", name = "name", entries = "entries",
        entry_count = "numEntries", size = "sizeOfEnum", schema_id = "schemaId",
    });
    // These come in arrays.
    claims.equals("sizeof(nvtxPayloadData_t)", size_of::<PayloadData>());
    claims.equals("sizeof(nvtxPayloadSchemaEntry_t)", size_of::<SchemaEntry>());
    claims.equals("sizeof(nvtxPayloadEnum_t)", size_of::<EnumEntry>());
    claims.check_on_both_architectures();
}
