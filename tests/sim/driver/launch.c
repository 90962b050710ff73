// Launching kernels, copies, memsets and graphs.
#include "driver.h"

typedef struct {
  // Functions without a member here get arguments that are all zero.
  union {
    char zeros[128];
    cuLaunchKernel_params plain;
    cuLaunchKernelEx_params extended;
    cuLaunchCooperativeKernel_params cooperative;
  };
  CUlaunchConfig config;
} arguments;

static void fill_arguments(arguments *out, const sim_entry *entry, const sim_work *work) {
  CUfunction function = (CUfunction)work->name;
  CUstream stream = (CUstream)stream_of(work->route);
  uint32_t grid = work->grid, block = work->block;
  switch (entry->driver_id) {
    case CUPTI_DRIVER_TRACE_CBID_cuLaunchKernel:
    case CUPTI_DRIVER_TRACE_CBID_cuLaunchKernel_ptsz:
      out->plain = (cuLaunchKernel_params){function, grid, 1, 1, block, 1, 1, 0, stream, NULL, NULL};
      break;
    case CUPTI_DRIVER_TRACE_CBID_cuLaunchKernelEx:
    case CUPTI_DRIVER_TRACE_CBID_cuLaunchKernelEx_ptsz:
      out->config = (CUlaunchConfig){grid, 1, 1, block, 1, 1, 0, stream, NULL, 0};
      out->extended = (cuLaunchKernelEx_params){&out->config, function, NULL, NULL};
      break;
    case CUPTI_DRIVER_TRACE_CBID_cuLaunchCooperativeKernel:
    case CUPTI_DRIVER_TRACE_CBID_cuLaunchCooperativeKernel_ptsz:
      out->cooperative =
          (cuLaunchCooperativeKernel_params){function, grid, 1, 1, block, 1, 1, 0, stream, NULL};
      break;
    default:
      memset(out->zeros, 0, sizeof out->zeros);
  }
}

int sim_submit(const sim_work *given) {
  if (!cuda_is_usable()) return CUDA_ERROR_NOT_INITIALIZED;
  sim_work work = retain_work(given);
  const sim_entry *entry = entry_for(work.route, work.kind);
  arguments parameters;
  fill_arguments(&parameters, entry, &work);
  sim_call call = {.kernel_name = work.kind == SIM_KERNEL ? work.name : NULL};
  enter(&call, entry, work.route.device, &parameters);

  sim_graph *capture = stream_of(work.route)->capture;
  if (sticky_error || work.fails_with)
    call.result = sticky_error ? sticky_error : work.fails_with;
  else if (capture)
    append_node(capture, &work);
  else
    execute(&call, work.route, now_ns(),
            &(sim_operation){.work = &work, .grid_id = work.kind == SIM_KERNEL ? next_grid_id() : 0});
  return leave(&call);
}

int sim_kernel(const char *name, uint64_t ns) { return SIM_SUBMIT(.name = name, .ns = ns); }

int sim_graph_launch(sim_graph *executable, sim_route route) {
  if (!cuda_is_usable()) return CUDA_ERROR_NOT_INITIALIZED;
  require(executable->executable_id, "only an executable graph is launched");
  sim_call call = {0};
  cuGraphLaunch_params parameters = {executable_handle(executable), (CUstream)stream_of(route)};
  enter(&call, entry_for(route, SIM_GRAPH), route.device, &parameters);
  uint64_t end = now_ns();
  for (const sim_node *node = executable->first; node; node = node->next) {
    sim_operation operation = {
        .work = &node->work, .grid_id = node->grid_id, .graph_id = executable->id, .node_id = node->id};
    execute(&call, route, end, &operation);
    end = operation.end;
  }
  if (call.traced) attached_tracer()->replayed(executable, end);
  return leave(&call);
}
