// Starting CUDA: injection, devices and contexts.
#include <dlfcn.h>
#include <pthread.h>

#include "driver.h"

static pthread_once_t once = PTHREAD_ONCE_INIT;
static bool forked;
static _Thread_local bool injecting;

static pthread_mutex_t contexts_lock = PTHREAD_MUTEX_INITIALIZER;
static sim_context *_Atomic contexts[SIM_DEVICES];
static uint32_t contexts_created;

static void mark_forked(void) { forked = true; }

static void start(void) {
  pthread_atfork(NULL, NULL, mark_forked);
  const char *path = getenv("CUDA_INJECTION64_PATH");
  void *library = path && *path ? dlopen(path, RTLD_NOW) : NULL;
  int (*initialize)(void) = library ? dlsym(library, "InitializeInjection") : NULL;
  injecting = true;
  if (initialize) initialize();
  injecting = false;
  announce(CUPTI_CBID_RESOURCE_CU_INIT_FINISHED, (sim_resource){0});
}

bool cuda_is_usable(void) { return !forked; }

EXPORT CUresult cuInit(unsigned int flags) {
  require(!injecting, "an injected library does not call cuInit");
  if (flags != 0) return CUDA_ERROR_INVALID_VALUE;
  pthread_once(&once, start);
  return forked ? CUDA_ERROR_NOT_INITIALIZED : CUDA_SUCCESS;
}

void sim_init(void) { cuInit(0); }

int sim_driver_version(void) { return (int)setting("SIM_DRIVER_VERSION", CUDA_VERSION); }

EXPORT CUresult cuDriverGetVersion(int *version) {
  *version = sim_driver_version();
  return CUDA_SUCCESS;
}

sim_context *context_of(uint32_t device) {
  require(device < SIM_DEVICES, "the device exists");
  sim_context *context = contexts[device];
  if (context) return context;
  sim_init();
  pthread_mutex_lock(&contexts_lock);
  if (!(context = contexts[device])) {
    context = allocate(sizeof *context);
    *context = (sim_context){++contexts_created, device};
    announce(CUPTI_CBID_RESOURCE_CONTEXT_CREATED, (sim_resource){.context = context});
    contexts[device] = context;
  }
  pthread_mutex_unlock(&contexts_lock);
  return context;
}

void *sim_context_handle(uint32_t device) { return context_of(device); }

void sim_reset_device(uint32_t device) {
  sim_call call = {0};
  enter(&call, DRIVER_ENTRY(cuDevicePrimaryCtxReset_v2), device,
        &(cuDevicePrimaryCtxReset_v2_params){(CUdevice)device});
  announce(CUPTI_CBID_RESOURCE_CONTEXT_DESTROY_STARTING, (sim_resource){.context = call.context});
  contexts[device] = NULL;
  leave(&call);
  free(call.context);
}
