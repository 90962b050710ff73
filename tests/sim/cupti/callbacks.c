// API and resource callbacks, and the correlation ids that go with calls.
#include "state.h"

_Atomic uint32_t next_correlation_id;
_Atomic bool has_context;
_Atomic int threads_in_driver, captures;
_Thread_local bool thread_has_called_cuda, flush_forbidden;

static bool driver_wanted(const sim_call *call) {
  return callback_enabled(CUPTI_CB_DOMAIN_DRIVER_API, call->entry->driver_id);
}

static bool runtime_wanted(const sim_call *call) {
  return callback_enabled(CUPTI_CB_DOMAIN_RUNTIME_API, call->entry->runtime_id);
}

static void call_back(sim_call *call, CUpti_CallbackDomain domain, CUpti_ApiCallbackSite site) {
  // The arguments of runtime functions are not simulated.
  static const uint64_t zeros[16];
  bool driver = domain == CUPTI_CB_DOMAIN_DRIVER_API;
  CUpti_CallbackData data = {
      .callbackSite = site, .contextUid = call->context->id, .correlationId = call->correlation_id};
  if (!options.null_pointers) {
    data.functionName = driver ? call->entry->driver_name : call->entry->name;
    data.functionParams = driver ? call->parameters : zeros;
    data.functionReturnValue = &call->result;
    data.symbolName = call->kernel_name;
    data.context = (CUcontext)call->context;
    data.correlationData = driver ? &call->driver_data : &call->runtime_data;
  }
  call_subscriber(domain, driver ? call->entry->driver_id : call->entry->runtime_id, &data);
}

void on_enter(sim_call *call) {
  thread_has_called_cuda = true;
  // A launch takes an id even while nothing is traced. Other calls take one only if watched.
  if (call->entry->kind != SIM_WAIT || driver_wanted(call) || runtime_wanted(call))
    call->correlation_id = next_correlation_id++;
  if (runtime_wanted(call)) call_back(call, CUPTI_CB_DOMAIN_RUNTIME_API, CUPTI_API_ENTER);
  if (driver_wanted(call)) call_back(call, CUPTI_CB_DOMAIN_DRIVER_API, CUPTI_API_ENTER);
  threads_in_driver++;
  before_driver_work(call);
}

void on_leave(sim_call *call) {
  captures += call->entry->driver_id == CUPTI_DRIVER_TRACE_CBID_cuStreamBeginCapture_v2;
  captures -= call->entry->driver_id == CUPTI_DRIVER_TRACE_CBID_cuStreamEndCapture;
  threads_in_driver--;
  if (driver_wanted(call)) call_back(call, CUPTI_CB_DOMAIN_DRIVER_API, CUPTI_API_EXIT);
  if (runtime_wanted(call)) call_back(call, CUPTI_CB_DOMAIN_RUNTIME_API, CUPTI_API_EXIT);
}

static void show_resource(uint32_t callback_id, const sim_resource *resource) {
  const sim_module *code = resource->module;
  CUpti_ModuleResourceData module = {.cubinSize = code ? code->bytes : 0, .pCubin = code ? code->cubin : NULL};
  CUpti_GraphData graph = {
      .graph = (CUgraph)resource->graph,
      .originalGraph = (CUgraph)resource->original_graph,
      .node = (CUgraphNode)resource->node,
      .originalNode = (CUgraphNode)resource->original_node,
      .graphExec = executable_handle(resource->executable),
  };
  CUpti_ResourceData data = {0};
  if (!options.null_pointers) {
    data.context = (CUcontext)resource->context;
    data.resourceHandle.stream = resource->stream;
    if (resource->graph || resource->executable) data.resourceDescriptor = &graph;
    if (code) data.resourceDescriptor = &module;
  }
  flush_forbidden = true;
  call_subscriber(CUPTI_CB_DOMAIN_RESOURCE, callback_id, &data);
  flush_forbidden = false;
}

void on_resource(uint32_t callback_id, const sim_resource *resource) {
  if (callback_id == CUPTI_CBID_RESOURCE_CU_INIT_FINISHED) on_devices_ready();
  if (callback_id == CUPTI_CBID_RESOURCE_CONTEXT_CREATED) has_context = true;
  pc_before_callback(callback_id, resource);
  if (callback_enabled(CUPTI_CB_DOMAIN_RESOURCE, callback_id)) show_resource(callback_id, resource);
  pc_after_callback(callback_id, resource);
}
