// Functions that a client must be able to do without. The "core only" build leaves this file out.
#include <dlfcn.h>

#include "state.h"

CUptiResult cuptiGetVersion(uint32_t *version) {
  if (!version) return CUPTI_ERROR_INVALID_PARAMETER;
  *version = CUPTI_API_VERSION;
  return CUPTI_SUCCESS;
}

CUptiResult cuptiGetTimestamp(uint64_t *timestamp) {
  if (!timestamp) return CUPTI_ERROR_INVALID_PARAMETER;
  *timestamp = client_clock ? client_clock() : now_ns();
  return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityRegisterTimestampCallback(CUpti_TimestampCallbackFunc clock) {
  client_clock = clock;
  return CUPTI_SUCCESS;
}

// Whoever calls it, every client loses all that it had set up.
CUptiResult cuptiFinalize(void) {
  end_subscription();
  disable_all_kinds();
  cuptiActivityFlushAll(CUPTI_ACTIVITY_FLAG_FLUSH_FORCED);
  forget_buffer_callbacks();
  client_clock = NULL;
  return CUPTI_SUCCESS;
}

CUptiResult cuptiEnableDomain(uint32_t enable, CUpti_SubscriberHandle subscriber,
                              CUpti_CallbackDomain domain) {
  CUptiResult result = CUPTI_ERROR_INVALID_PARAMETER;
  for (uint32_t id = 1; id < callback_count(domain); id++)
    result = cuptiEnableCallback(enable, subscriber, domain, id);
  return result;
}

// Knows only the driver functions that launch work or wait for it.
CUptiResult cuptiGetCallbackName(CUpti_CallbackDomain domain, uint32_t id, const char **name) {
  __typeof__(&sim_entries) entries = dlsym(RTLD_DEFAULT, "sim_entries");
  if (!name || !entries || domain != CUPTI_CB_DOMAIN_DRIVER_API) return CUPTI_ERROR_INVALID_PARAMETER;
  const sim_entry *entry = entries();
  while (entry->name && entry->driver_id != id) entry++;
  return (*name = entry->driver_name) ? CUPTI_SUCCESS : CUPTI_ERROR_INVALID_PARAMETER;
}

CUptiResult cuptiActivityGetNumDroppedRecords(CUcontext context, uint32_t stream, size_t *dropped) {
  (void)context, (void)stream;
  if (!dropped) return CUPTI_ERROR_INVALID_PARAMETER;
  *dropped = atomic_exchange(&dropped_records, 0);
  return CUPTI_SUCCESS;
}

CUptiResult cuptiActivitySetAttribute(CUpti_ActivityAttribute attribute, size_t *size, void *value) {
  if (!size || !value) return CUPTI_ERROR_INVALID_PARAMETER;
#if CUPTI_API_VERSION >= VERSION_12_9
  if (attribute == CUPTI_ACTIVITY_ATTR_PER_THREAD_ACTIVITY_BUFFER) {
    require(!request_buffer, "per-thread buffers are chosen before callbacks are registered");
    per_thread_buffers = *(uint8_t *)value;
    return CUPTI_SUCCESS;
  }
#endif
  if (attribute == CUPTI_ACTIVITY_ATTR_MEM_ALLOCATION_TYPE_HOST_PINNED) {
    if (options.refuses_pinning) return CUPTI_ERROR_NOT_SUPPORTED;
    if (!has_context) times_in_host_memory = *(uint8_t *)value;
  }
  bool known = attribute <= CUPTI_ACTIVITY_ATTR_MEM_ALLOCATION_TYPE_HOST_PINNED;
  return known ? CUPTI_SUCCESS : CUPTI_ERROR_INVALID_PARAMETER;
}

CUptiResult cuptiGetContextId(CUcontext context, uint32_t *id) {
  if (!context || !id) return CUPTI_ERROR_INVALID_PARAMETER;
  *id = ((const sim_context *)context)->id;
  return CUPTI_SUCCESS;
}

CUptiResult cuptiGetStreamId(CUcontext context, CUstream stream, uint32_t *id) {
  (void)context;
  if (!stream || !id) return CUPTI_ERROR_INVALID_PARAMETER;
  *id = *(const sim_stream_id *)stream;
  return CUPTI_SUCCESS;
}

CUptiResult cuptiGetGraphId(CUgraph graph, uint32_t *id) {
  if (!graph || !id) return CUPTI_ERROR_INVALID_PARAMETER;
  *id = ((const sim_graph *)graph)->id;
  return CUPTI_SUCCESS;
}

CUptiResult cuptiGetGraphNodeId(CUgraphNode node, uint64_t *id) {
  if (!node || !id) return CUPTI_ERROR_INVALID_PARAMETER;
  *id = ((const sim_node *)node)->id;
  return CUPTI_SUCCESS;
}

#if CUPTI_API_VERSION >= VERSION_12_9
CUptiResult cuptiGetGraphExecId(CUgraphExec executable, uint32_t *id) {
  if (!executable || !id) return CUPTI_ERROR_INVALID_PARAMETER;
  *id = *(const uint32_t *)executable;
  return CUPTI_SUCCESS;
}
#endif
