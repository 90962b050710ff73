// The functions through which a program launches work or waits for it.
#include "driver.h"

#define DRIVER_SINCE(since, kind, function) \
  {#function, kind, since, 0, #function, CUPTI_DRIVER_TRACE_CBID_##function}
#define RUNTIME_SINCE(since, kind, function, tag, inner)                        \
  {#function, kind, since, CUPTI_RUNTIME_TRACE_CBID_##function##_##tag, #inner, \
   CUPTI_DRIVER_TRACE_CBID_##inner}
#define DRIVER(...) DRIVER_SINCE(0, __VA_ARGS__)
#define RUNTIME(...) RUNTIME_SINCE(0, __VA_ARGS__)
// A function and its twin for the per-thread default stream.
#define BLOCKING(kind, function) DRIVER(kind, function), DRIVER(kind, function##_ptds)
#define ASYNC_SINCE(since, kind, function) \
  DRIVER_SINCE(since, kind, function), DRIVER_SINCE(since, kind, function##_ptsz)
#define ASYNC(kind, function) DRIVER(kind, function), DRIVER(kind, function##_ptsz)

static const sim_entry entries[] = {
    // The usual entry of each kind comes first.
    [SIM_KERNEL] = RUNTIME(SIM_KERNEL, cudaLaunchKernel, v7000, cuLaunchKernel),
    [SIM_COPY] = RUNTIME(SIM_COPY, cudaMemcpyAsync, v3020, cuMemcpyHtoDAsync_v2),
    [SIM_PEER_COPY] = RUNTIME(SIM_PEER_COPY, cudaMemcpyPeerAsync, v4000, cuMemcpyPeerAsync),
    [SIM_MEMSET] = RUNTIME(SIM_MEMSET, cudaMemsetAsync, v3020, cuMemsetD8Async),
    [SIM_GRAPH] = RUNTIME(SIM_GRAPH, cudaGraphLaunch, v10000, cuGraphLaunch),
    [SIM_WAIT] = RUNTIME(SIM_WAIT, cudaStreamSynchronize, v3020, cuStreamSynchronize),

    RUNTIME(SIM_KERNEL, cudaLaunchKernel_ptsz, v7000, cuLaunchKernel_ptsz),
    RUNTIME(SIM_KERNEL, cudaLaunchKernelExC, v11060, cuLaunchKernelEx),
    RUNTIME(SIM_KERNEL, cudaLaunchKernelExC_ptsz, v11060, cuLaunchKernelEx_ptsz),
    RUNTIME(SIM_KERNEL, cudaLaunchCooperativeKernel, v9000, cuLaunchCooperativeKernel),
    RUNTIME(SIM_KERNEL, cudaLaunchCooperativeKernel_ptsz, v9000, cuLaunchCooperativeKernel_ptsz),
    RUNTIME_SINCE(13000, SIM_KERNEL, __cudaLaunchKernel, v13000, cuLaunchKernel),
    ASYNC(SIM_KERNEL, cuLaunchKernel),
    ASYNC(SIM_KERNEL, cuLaunchKernelEx),
    ASYNC(SIM_KERNEL, cuLaunchCooperativeKernel),
    DRIVER(SIM_KERNEL, cuLaunchCooperativeKernelMultiDevice),
    DRIVER(SIM_KERNEL, cuLaunch),
    DRIVER(SIM_KERNEL, cuLaunchGrid),
    DRIVER(SIM_KERNEL, cuLaunchGridAsync),

    RUNTIME(SIM_GRAPH, cudaGraphLaunch_ptsz, v10000, cuGraphLaunch_ptsz),
    ASYNC(SIM_GRAPH, cuGraphLaunch),

    BLOCKING(SIM_COPY, cuMemcpy),
    BLOCKING(SIM_COPY, cuMemcpyHtoD_v2),
    BLOCKING(SIM_COPY, cuMemcpyDtoH_v2),
    BLOCKING(SIM_COPY, cuMemcpyDtoD_v2),
    BLOCKING(SIM_COPY, cuMemcpyDtoA_v2),
    BLOCKING(SIM_COPY, cuMemcpyAtoD_v2),
    BLOCKING(SIM_COPY, cuMemcpyHtoA_v2),
    BLOCKING(SIM_COPY, cuMemcpyAtoH_v2),
    BLOCKING(SIM_COPY, cuMemcpyAtoA_v2),
    BLOCKING(SIM_COPY, cuMemcpy2D_v2),
    BLOCKING(SIM_COPY, cuMemcpy2DUnaligned_v2),
    BLOCKING(SIM_COPY, cuMemcpy3D_v2),
    ASYNC(SIM_COPY, cuMemcpyAsync),
    ASYNC(SIM_COPY, cuMemcpyHtoDAsync_v2),
    ASYNC(SIM_COPY, cuMemcpyDtoHAsync_v2),
    ASYNC(SIM_COPY, cuMemcpyDtoDAsync_v2),
    ASYNC(SIM_COPY, cuMemcpyHtoAAsync_v2),
    ASYNC(SIM_COPY, cuMemcpyAtoHAsync_v2),
    ASYNC(SIM_COPY, cuMemcpy2DAsync_v2),
    ASYNC(SIM_COPY, cuMemcpy3DAsync_v2),
    ASYNC_SINCE(12080, SIM_COPY, cuMemcpyBatchAsync),
    ASYNC_SINCE(12080, SIM_COPY, cuMemcpy3DBatchAsync),
    ASYNC_SINCE(13000, SIM_COPY, cuMemcpyBatchAsync_v2),
    ASYNC_SINCE(13000, SIM_COPY, cuMemcpy3DBatchAsync_v2),

    BLOCKING(SIM_PEER_COPY, cuMemcpyPeer),
    BLOCKING(SIM_PEER_COPY, cuMemcpy3DPeer),
    ASYNC(SIM_PEER_COPY, cuMemcpyPeerAsync),
    ASYNC(SIM_PEER_COPY, cuMemcpy3DPeerAsync),

    BLOCKING(SIM_MEMSET, cuMemsetD8_v2),
    BLOCKING(SIM_MEMSET, cuMemsetD16_v2),
    BLOCKING(SIM_MEMSET, cuMemsetD32_v2),
    BLOCKING(SIM_MEMSET, cuMemsetD2D8_v2),
    BLOCKING(SIM_MEMSET, cuMemsetD2D16_v2),
    BLOCKING(SIM_MEMSET, cuMemsetD2D32_v2),
    ASYNC(SIM_MEMSET, cuMemsetD8Async),
    ASYNC(SIM_MEMSET, cuMemsetD16Async),
    ASYNC(SIM_MEMSET, cuMemsetD32Async),
    ASYNC(SIM_MEMSET, cuMemsetD2D8Async),
    ASYNC(SIM_MEMSET, cuMemsetD2D16Async),
    ASYNC(SIM_MEMSET, cuMemsetD2D32Async),

    ASYNC(SIM_WAIT, cuStreamSynchronize),
    DRIVER(SIM_WAIT, cuEventSynchronize),
    {0},
};

const sim_entry *sim_entries(void) { return entries; }

const sim_entry *sim_entry_named(const char *name) {
  const sim_entry *entry = entries;
  while (entry->name && strcmp(entry->name, name) != 0) entry++;
  require(entry->name != NULL, "the entry point is listed in entries.c");
  return entry;
}

const sim_entry *entry_for(sim_route route, sim_kind kind) {
  require(!route.entry || route.entry->kind == kind, "the entry point suits the work");
  return route.entry ? route.entry : &entries[kind];
}
