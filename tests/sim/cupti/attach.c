// Finding the driver, and reading the settings.
#include <dlfcn.h>

#include "state.h"

settings options;

__attribute__((constructor)) static void read_settings(void) {
  options = (settings){
      .seed = setting("SIM_SEED", 1),
      .late_ns = setting("SIM_LATE_NS", NS_PER_SECOND / 4),
      .traced_launch_ns = setting("SIM_TRACED_LAUNCH_NS", 0),
      .drop_every = setting("SIM_DROP_EVERY", 0),
      .zero_time_every = setting("SIM_ZERO_TIME_EVERY", 0),
      .silent_after = setting("SIM_SILENT_AFTER", UINT64_MAX),
      .pool_records = setting("SIM_POOL_RECORDS", 1000),
      .reuse_every = setting("SIM_REUSE_EVERY", 100000),
      .refuses_pinning = setting("SIM_REFUSES_PINNING", 0),
      .forced_flush_hangs = setting("SIM_FORCED_FLUSH_HANGS", 0),
      .null_pointers = setting("SIM_NULL_POINTERS", 0),
  };
  next_correlation_id = (uint32_t)setting("SIM_FIRST_CORRELATION_ID", 1);
}

bool attach_to_driver(void) {
  static const sim_tracer tracer = {on_enter, on_leave, on_resource, on_operation, on_replayed};
  static _Atomic bool attached;
  if (attached) return true;
  void *driver = dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD);
  sim_attach_function *attach = driver ? dlsym(driver, "sim_attach") : NULL;
  if (!attach) return false;
  attach(&tracer);
  return attached = true;
}

CUptiResult cuptiGetResultString(CUptiResult result, const char **text) {
#define NAME(code) case code: *text = #code; return CUPTI_SUCCESS
  if (!text) return CUPTI_ERROR_INVALID_PARAMETER;
  switch (result) {
    NAME(CUPTI_SUCCESS);
    NAME(CUPTI_ERROR_INVALID_PARAMETER);
    NAME(CUPTI_ERROR_INVALID_OPERATION);
    NAME(CUPTI_ERROR_INVALID_KIND);
    NAME(CUPTI_ERROR_MAX_LIMIT_REACHED);
    NAME(CUPTI_ERROR_NOT_COMPATIBLE);
    NAME(CUPTI_ERROR_NOT_INITIALIZED);
    NAME(CUPTI_ERROR_INSUFFICIENT_PRIVILEGES);
    NAME(CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED);
    NAME(CUPTI_ERROR_NOT_SUPPORTED);
    NAME(CUPTI_ERROR_UNKNOWN);
    default: *text = NULL; return CUPTI_ERROR_INVALID_PARAMETER;
  }
}
