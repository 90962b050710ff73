// The part of the driver's own interface that `warplight demo`, `warplight doctor` and PC sampling call.
// A kernel takes as many nanoseconds as its second argument says.
#include <string.h>

#include "driver.h"

// cuda.h renames it to a version that tells MIG instances apart.
#undef cuDeviceGetUuid

#pragma GCC diagnostic ignored "-Wunused-parameter"

static _Thread_local CUcontext current;

static sim_route through(const char *entry) { return (sim_route){.entry = sim_entry_named(entry)}; }

EXPORT CUresult cuDeviceGetCount(int *count) {
  *count = (int)setting("SIM_VISIBLE_DEVICES", SIM_DEVICES);
  return CUDA_SUCCESS;
}

EXPORT CUresult cuDeviceGet(CUdevice *device, int ordinal) {
  *device = ordinal;
  return CUDA_SUCCESS;
}

EXPORT CUresult cuDeviceGetName(char *name, int length, CUdevice device) {
  strncpy(name, "Simulated GPU", length);
  return CUDA_SUCCESS;
}

EXPORT CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute attribute, CUdevice device) {
  switch (attribute) {
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR: *value = 9; break;
    case CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT: *value = SIM_MULTIPROCESSORS; break;
    case CU_DEVICE_ATTRIBUTE_CLOCK_RATE: *value = SIM_CLOCK_KHZ; break;
    default: *value = 0;
  }
  return CUDA_SUCCESS;
}

EXPORT CUresult cuDeviceGetUuid(CUuuid *uuid, CUdevice device) {
  *uuid = (CUuuid){{'s', 'i', 'm', (char)device}};
  return CUDA_SUCCESS;
}

EXPORT CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice device) {
  *context = (CUcontext)context_of(device);
  return CUDA_SUCCESS;
}

EXPORT CUresult cuDevicePrimaryCtxRelease(CUdevice device) {
  sim_reset_device(device);
  return CUDA_SUCCESS;
}

EXPORT CUresult cuCtxGetCurrent(CUcontext *context) {
  *context = current;
  return CUDA_SUCCESS;
}

EXPORT CUresult cuCtxSetCurrent(CUcontext context) {
  current = context;
  return CUDA_SUCCESS;
}

// A module is its PTX, and a function is where its name stands in that.
EXPORT CUresult cuModuleLoadData(CUmodule *module, const void *image) {
  *module = (CUmodule)strdup(image);
  return CUDA_SUCCESS;
}

EXPORT CUresult cuModuleGetFunction(CUfunction *function, CUmodule module, const char *name) {
  *function = (CUfunction)strstr((char *)module, name);
  return *function ? CUDA_SUCCESS : CUDA_ERROR_NOT_FOUND;
}

EXPORT CUresult cuModuleUnload(CUmodule module) {
  free(module);
  return CUDA_SUCCESS;
}

EXPORT CUresult cuMemAlloc(CUdeviceptr *memory, size_t bytes) {
  *memory = (CUdeviceptr)allocate(bytes);
  return CUDA_SUCCESS;
}

EXPORT CUresult cuMemFree(CUdeviceptr memory) {
  free((void *)memory);
  return CUDA_SUCCESS;
}

// An event is the time at which it is passed.
EXPORT CUresult cuEventCreate(CUevent *event, unsigned flags) {
  *event = allocate(sizeof(uint64_t));
  return CUDA_SUCCESS;
}

EXPORT CUresult cuCtxRecordEvent(CUcontext context, CUevent event) {
  uint64_t *passed_at = (uint64_t *)event;
  *passed_at = 0;
  for (uint32_t id = 0; id < SIM_STREAMS; id++) {
    stream_state *stream = stream_of((sim_route){.device = ((sim_context *)context)->device, .stream = id});
    require(!stream->capture, "an event of the whole context invalidates no capture");
    if (stream->busy_until > *passed_at) *passed_at = stream->busy_until;
  }
  return sticky_error;
}

EXPORT CUresult cuEventQuery(CUevent event) {
  if (sticky_error) return sticky_error;
  return *(uint64_t *)event <= now_ns() ? CUDA_SUCCESS : CUDA_ERROR_NOT_READY;
}

EXPORT CUresult cuEventDestroy(CUevent event) {
  free(event);
  return CUDA_SUCCESS;
}

EXPORT CUresult cuStreamWaitEvent(CUstream stream, CUevent event, unsigned flags) {
  return CUDA_SUCCESS;
}

EXPORT CUresult cuStreamSynchronize(CUstream stream) {
  sim_synchronize_stream(through("cuStreamSynchronize"));
  return CUDA_SUCCESS;
}

EXPORT CUresult cuMemcpyHtoDAsync(CUdeviceptr to, const void *from, size_t bytes, CUstream stream) {
  return SIM_SUBMIT(SIM_COPY, .ns = 500, .bytes = bytes, .route = through("cuMemcpyHtoDAsync_v2"));
}

EXPORT CUresult cuMemsetD8Async(CUdeviceptr to, unsigned char value, size_t bytes, CUstream stream) {
  return SIM_SUBMIT(SIM_MEMSET, .ns = 200, .bytes = bytes, .route = through("cuMemsetD8Async"));
}

EXPORT CUresult cuLaunchKernel(CUfunction function, unsigned grid, unsigned grid_y, unsigned grid_z,
                               unsigned block, unsigned block_y, unsigned block_z, unsigned shared,
                               CUstream stream, void **arguments, void **extra) {
  const char *entry = (const char *)function;
  return SIM_SUBMIT(SIM_KERNEL, strndupa(entry, strcspn(entry, "(")), *(uint32_t *)arguments[1],
                    through("cuLaunchKernel"), .grid = grid, .block = block);
}
