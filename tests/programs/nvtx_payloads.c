// The NVTX payload extension, first as NCCL uses it.
#include <nvtx3/nvToolsExtPayload.h>
#include <stddef.h>

#include "program.h"

#define ENTRY(owner, member, kind, label, ...) \
  {.type = kind, .name = label, .offset = offsetof(owner, member), __VA_ARGS__}
#define TYPE(name) NVTX_PAYLOAD_ENTRY_TYPE_##name
#define DATA(schema, value) (&(nvtxPayloadData_t){schema, sizeof(value), &(value)})

// An id of 0 asks the tool for one.
static uint64_t register_schema(nvtxDomainHandle_t domain, uint64_t id,
                                const nvtxPayloadSchemaEntry_t *entries, size_t count, size_t size) {
  nvtxPayloadSchemaAttr_t schema = {
      .fieldMask = NVTX_PAYLOAD_SCHEMA_ATTR_FIELD_TYPE | NVTX_PAYLOAD_SCHEMA_ATTR_FIELD_ENTRIES |
                   NVTX_PAYLOAD_SCHEMA_ATTR_FIELD_NUM_ENTRIES |
                   NVTX_PAYLOAD_SCHEMA_ATTR_FIELD_STATIC_SIZE |
                   (id ? NVTX_PAYLOAD_SCHEMA_ATTR_FIELD_SCHEMA_ID : 0),
      .type = NVTX_PAYLOAD_SCHEMA_TYPE_STATIC,
      .entries = entries,
      .numEntries = count,
      .payloadStaticSize = size,
      .schemaId = id,
  };
  return nvtxPayloadSchemaRegister(domain, &schema);
}

static void nccl(void) {
  enum { ALL_REDUCE = NVTX_PAYLOAD_SCHEMA_ID_STATIC_START + 4, REDUCTION = ALL_REDUCE + 7 };
  typedef struct {
    uint64_t communicator;
    size_t bytes;
    int reduction;
  } all_reduce;
  nvtxDomainHandle_t domain = nvtxDomainCreateA("NCCL");
  const nvtxPayloadEnum_t reductions[] = {{"Sum", 0, 0}, {"Product", 1, 0}, {"Max", 2, 0}};
  nvtxPayloadEnumRegister(domain, &(nvtxPayloadEnumAttr_t){
      .fieldMask = NVTX_PAYLOAD_ENUM_ATTR_FIELD_ENTRIES | NVTX_PAYLOAD_ENUM_ATTR_FIELD_NUM_ENTRIES |
                   NVTX_PAYLOAD_ENUM_ATTR_FIELD_SIZE | NVTX_PAYLOAD_ENUM_ATTR_FIELD_SCHEMA_ID,
      .entries = reductions, .numEntries = LENGTH(reductions), .sizeOfEnum = sizeof(int),
      .schemaId = REDUCTION});
  const nvtxPayloadSchemaEntry_t entries[] = {
      ENTRY(all_reduce, communicator, TYPE(UINT64), "NCCL communicator ID"),
      ENTRY(all_reduce, bytes, TYPE(SIZE), "Message size [bytes]"),
      ENTRY(all_reduce, reduction, REDUCTION, "Reduction operation"),
  };
  CHECK(register_schema(domain, ALL_REDUCE, entries, LENGTH(entries), sizeof(all_reduce)) == ALL_REDUCE);
  CHECK(nvtxDomainIsEnabled(domain));

  RANGE("step") {
    // The payload comes with the push, and lives no longer than that call.
    all_reduce values = {0xC0FFEE, 4096, 2};
    nvtxDomainRangePushEx(domain, REGISTERED(nvtxDomainRegisterStringA(domain, "ncclAllReduce"),
                                             .payloadType = NVTX_PAYLOAD_TYPE_EXT, .reserved0 = 1,
                                             .payload.ullValue = (uintptr_t)DATA(ALL_REDUCE, values)));
    values = (all_reduce){1, 8192, 0};
    kernel("collective");
    nvtxDomainRangePop(domain);

    // The payload comes with the pop.
    nvtxDomainRangePushEx(domain, REGISTERED(nvtxDomainRegisterStringA(domain, "ncclCommInitRank")));
    kernel("setup");
    nvtxRangePopPayload(domain, DATA(ALL_REDUCE, values), 1);
    kernel("afterwards");
  }
  sim_synchronize();
}

// Events that have nothing but a payload, which carries their name.
static void payload_events(void) {
  typedef struct {
    char message[16];
    int8_t small;
    double real;
    const char *text;
    uint32_t secret;
  } event;
  const nvtxPayloadSchemaEntry_t entries[] = {
      ENTRY(event, message, TYPE(CSTRING), "message", .arrayOrUnionDetail = 16,
            .flags = NVTX_PAYLOAD_ENTRY_FLAG_EVENT_MESSAGE),
      // An offset of 0 after the first entry asks the tool to work it out.
      {.type = TYPE(INT8), .name = "small"},
      {.type = TYPE(DOUBLE), .name = "real"},
      ENTRY(event, text, TYPE(CSTRING), "text",
            .flags = NVTX_PAYLOAD_ENTRY_FLAG_POINTER | NVTX_PAYLOAD_ENTRY_FLAG_DEEP_COPY),
      ENTRY(event, secret, TYPE(UINT32), "secret", .flags = NVTX_PAYLOAD_ENTRY_FLAG_HIDE),
  };
  nvtxDomainHandle_t domain = nvtxDomainCreateA("app");
  uint64_t schema = register_schema(domain, 0, entries, LENGTH(entries), sizeof(event));
  CHECK(schema >= NVTX_PAYLOAD_SCHEMA_ID_DYNAMIC_START);

  event mark = {"marked", -3, 2.5, "hello", 9}, push = mark, start = mark;
  strcpy(push.message, "pushed");
  strcpy(start.message, "started");
  nvtxMarkPayload(domain, DATA(schema, mark), 1);
  nvtxRangeId_t span = nvtxRangeStartPayload(domain, DATA(schema, start), 1);
  nvtxRangePushPayload(domain, DATA(schema, push), 1);
  kernel("inside");
  nvtxRangePopPayload(domain, NULL, 0);
  nvtxRangeEndPayload(domain, span, NULL, 0);
  kernel("outside");
  sim_synchronize();
}

static void malformed(void) {
  nvtxDomainHandle_t domain = nvtxDomainCreateA("app");
  const nvtxPayloadSchemaEntry_t entries[] = {
      {.type = TYPE(UINT8), .name = "fits"},
      {.type = TYPE(UINT64), .name = "beyond the end", .offset = 1ull << 40},
      {.type = 999, .name = NULL},
  };
  nvtxPayloadSchemaRegister(domain, NULL);
  nvtxPayloadEnumRegister(domain, NULL);
  register_schema(domain, 0, NULL, 5, 8);
  uint64_t schema = register_schema(domain, 0, entries, LENGTH(entries), 1);
  uint8_t byte = 5;
  const nvtxPayloadData_t payloads[] = {{schema, 1, &byte}, {schema, 0, &byte}, {schema, 1, NULL}, {12345, 1, &byte}};
  for (size_t i = 0; i < LENGTH(payloads); i++) {
    nvtxDomainRangePushEx(domain, NAMED("range"));
    kernel("inside");
    nvtxRangePopPayload(domain, &payloads[i], 1);
  }
  nvtxMarkPayload(domain, NULL, 3);
  kernel("outside");
  sim_synchronize();
}

SCENARIOS({"nccl", nccl}, {"events", payload_events}, {"malformed", malformed})
