// Activity records, in NVIDIA's own structs.
#include <stddef.h>

#include "state.h"

CUpti_ActivityKind kind_of(const sim_work *work) {
  switch (work->kind) {
    case SIM_COPY: return CUPTI_ACTIVITY_KIND_MEMCPY;
    case SIM_PEER_COPY: return CUPTI_ACTIVITY_KIND_MEMCPY2;
    case SIM_MEMSET: return CUPTI_ACTIVITY_KIND_MEMSET;
    default: return CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL;
  }
}

size_t record_size(CUpti_ActivityKind kind) {
  switch (kind) {
    case CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL: return sizeof(kernel_record);
    case CUPTI_ACTIVITY_KIND_MEMCPY: return sizeof(copy_record);
    case CUPTI_ACTIVITY_KIND_MEMCPY2: return sizeof(peer_copy_record);
    case CUPTI_ACTIVITY_KIND_MEMSET: return sizeof(memset_record);
    case CUPTI_ACTIVITY_KIND_DEVICE: return sizeof(device_record);
    default: return 0;
  }
}

#define SAME_PLACE(type) (offsetof(type, start) == offsetof(kernel_record, start))
_Static_assert(SAME_PLACE(copy_record) && SAME_PLACE(peer_copy_record) && SAME_PLACE(memset_record),
               "every operation has its times in the same place");

uint64_t *record_times(record *held) {
  if (held->any.kind == CUPTI_ACTIVITY_KIND_DEVICE) return NULL;
  return (uint64_t *)((char *)held + offsetof(kernel_record, start));
}

uint32_t record_graph(const record *held) {
  switch (held->any.kind) {
    case CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL: return held->kernel.graphId;
    case CUPTI_ACTIVITY_KIND_MEMCPY: return held->copy.graphId;
    case CUPTI_ACTIVITY_KIND_MEMCPY2: return held->peer_copy.graphId;
    case CUPTI_ACTIVITY_KIND_MEMSET: return held->memset.graphId;
    default: return 0;
  }
}

static uint8_t memory_kind(bool host) {
  return host ? CUPTI_ACTIVITY_MEMORY_KIND_PINNED : CUPTI_ACTIVITY_MEMORY_KIND_DEVICE;
}

void describe_operation(record *out, const sim_operation *operation, uint32_t correlation_id) {
  static const uint8_t copy_kinds[] = {
      [SIM_HOST_TO_DEVICE] = CUPTI_ACTIVITY_MEMCPY_KIND_HTOD,
      [SIM_DEVICE_TO_HOST] = CUPTI_ACTIVITY_MEMCPY_KIND_DTOH,
      [SIM_DEVICE_TO_DEVICE] = CUPTI_ACTIVITY_MEMCPY_KIND_DTOD,
  };
  const sim_work *work = operation->work;
#define COMMON                                                                               \
  .kind = kind_of(work), .start = operation->start, .end = operation->end,                   \
  .deviceId = operation->context->device, .contextId = operation->context->id,               \
  .streamId = operation->stream, .correlationId = correlation_id,                            \
  .graphId = operation->graph_id, .graphNodeId = operation->node_id
  switch (work->kind) {
    case SIM_COPY:
      out->copy = (copy_record){COMMON, .bytes = work->bytes, .copyKind = copy_kinds[work->direction],
                                .srcKind = memory_kind(work->direction == SIM_HOST_TO_DEVICE),
                                .dstKind = memory_kind(work->direction == SIM_DEVICE_TO_HOST)};
      break;
    case SIM_PEER_COPY:
      out->peer_copy = (peer_copy_record){
          COMMON, .bytes = work->bytes, .copyKind = CUPTI_ACTIVITY_MEMCPY_KIND_PTOP,
          .srcKind = memory_kind(false), .dstKind = memory_kind(false),
          .srcDeviceId = operation->context->device, .dstDeviceId = work->peer_device};
      break;
    case SIM_MEMSET:
      out->memset = (memset_record){COMMON, .bytes = work->bytes, .value = work->memset_value,
                                    .memoryKind = memory_kind(false)};
      break;
    default:
      out->kernel = (kernel_record){
          COMMON, .name = work->name, .gridId = operation->grid_id,
          .gridX = (int32_t)work->grid, .gridY = 1, .gridZ = 1,
          .blockX = (int32_t)work->block, .blockY = 1, .blockZ = 1,
          .registersPerThread = 24, .staticSharedMemory = 512, .dynamicSharedMemory = 1024};
  }
}

void describe_device(record *out, uint32_t device) {
  out->device = (device_record){
      .kind = CUPTI_ACTIVITY_KIND_DEVICE, .id = device, .name = "Simulated GPU",
      .globalMemorySize = 80ull << 30, .numMultiprocessors = 132,
      .computeCapabilityMajor = 9, .computeCapabilityMinor = 1, .isCudaVisible = 1};
  memset(out->device.uuid.bytes, 0xA0 + (int)device, sizeof out->device.uuid.bytes);
}

CUptiResult cuptiActivityGetNextRecord(uint8_t *data, size_t valid_bytes, CUpti_Activity **cursor) {
  if (!data || !cursor) return CUPTI_ERROR_INVALID_PARAMETER;
  uint8_t *next = *cursor ? (uint8_t *)*cursor + record_size((*cursor)->kind) : data;
  if (next >= data + valid_bytes) return CUPTI_ERROR_MAX_LIMIT_REACHED;
  if (record_size(((CUpti_Activity *)next)->kind) == 0) return CUPTI_ERROR_INVALID_KIND;
  *cursor = (CUpti_Activity *)next;
  return CUPTI_SUCCESS;
}
