// A CUPTI client that asks for what Warplight asks for and does nothing with it: the cost that no
// profiler built on CUPTI can avoid. Load it with CUDA_INJECTION64_PATH.
//
//   EMPTY_CLIENT_CUPTI   path of libcupti
//   EMPTY_CLIENT_MODE    "trace"; "paused" to stop tracing after the first launches; or "standby" for
//                        the resource callbacks alone
//
// Any failure ends the program, because a baseline that does not trace would be a false one.
#include <cupti.h>
#include <dlfcn.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define BUFFER_BYTES (1 << 20)
#define POOL_BUFFERS 16
#define FLUSH_MICROSECONDS 100000
#define LAUNCHES_BEFORE_PAUSE 1000
#define COUNT(array) (sizeof(array) / sizeof *(array))

static void *library;
static atomic_int exiting;
static atomic_ullong delivered_bytes;
static pthread_mutex_t flush_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_mutex_t pool_lock = PTHREAD_MUTEX_INITIALIZER;
static uint8_t *pool[POOL_BUFFERS];
static size_t pooled;

static void fail(const char *what, const char *detail) {
  fprintf(stderr, "empty client: %s: %s\n", what, detail);
  _exit(1);
}

static void *symbol(const char *name) {
  void *address = dlsym(library, name);
  if (!address) fail("missing from CUPTI", name);
  return address;
}

#define CUPTI(function) ((__typeof__(&function))symbol(#function))

static void check(CUptiResult result, const char *call) {
  const char *text = "unknown error";
  if (result == CUPTI_SUCCESS) return;
  CUPTI(cuptiGetResultString)(result, &text);
  fail(call, text);
}

#define CHECKED(function, ...) check(CUPTI(function)(__VA_ARGS__), #function)

static void pin_times_as_the_agent_does(void) {
  uint32_t version;
  CHECKED(cuptiGetVersion, &version);
  if (version < 19 || version >= 130001) return;
  CHECKED(cuptiActivitySetAttribute, CUPTI_ACTIVITY_ATTR_MEM_ALLOCATION_TYPE_HOST_PINNED, &(size_t){1}, &(uint8_t){1});
}

static uint8_t *new_buffer(void) {
  uint8_t *buffer = aligned_alloc(4096, BUFFER_BYTES);
  if (!buffer) fail("aligned_alloc", "out of memory");
  return buffer;
}

static void on_request(uint8_t **buffer, size_t *size, size_t *most_records) {
  pthread_mutex_lock(&pool_lock);
  uint8_t *recycled = pooled ? pool[--pooled] : NULL;
  pthread_mutex_unlock(&pool_lock);
  *buffer = recycled ? recycled : new_buffer();
  *size = BUFFER_BYTES;
  *most_records = 0;
}

static void on_complete(CUcontext context, uint32_t stream, uint8_t *buffer, size_t size, size_t used) {
  (void)context, (void)stream, (void)size;
  delivered_bytes += used;
  pthread_mutex_lock(&pool_lock);
  int kept = pooled < POOL_BUFFERS;
  if (kept) pool[pooled++] = buffer;
  pthread_mutex_unlock(&pool_lock);
  if (!kept) free(buffer);
}

static void set_tracing(int on) {
  static const CUpti_ActivityKind kinds[] = {
      CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL,
      CUPTI_ACTIVITY_KIND_MEMCPY,
      CUPTI_ACTIVITY_KIND_MEMSET,
      CUPTI_ACTIVITY_KIND_MEMCPY2,
  };
  for (size_t i = 0; i < COUNT(kinds); i++)
    if (on) CHECKED(cuptiActivityEnable, kinds[i]);
    else CHECKED(cuptiActivityDisable, kinds[i]);
}

static void on_callback(void *user, CUpti_CallbackDomain domain, CUpti_CallbackId id, const void *data) {
  (void)user, (void)domain, (void)id, (void)data;
}

static void on_callback_then_pause(void *user, CUpti_CallbackDomain domain, CUpti_CallbackId id, const void *data) {
  static int launches;
  (void)user, (void)id;
  if (launches > LAUNCHES_BEFORE_PAUSE || domain != CUPTI_CB_DOMAIN_DRIVER_API) return;
  if (((const CUpti_CallbackData *)data)->callbackSite != CUPTI_API_ENTER) return;
  if (launches % LAUNCHES_BEFORE_PAUSE == 0) set_tracing(launches == 0);
  launches++;
}

static void *flush_periodically(void *unused) {
  while (!exiting) {
    usleep(FLUSH_MICROSECONDS);
    pthread_mutex_lock(&flush_lock);
    if (!exiting) CUPTI(cuptiActivityFlushAll)(0);
    pthread_mutex_unlock(&flush_lock);
  }
  return unused;
}

// The benchmark looks for this line, as proof that tracing took place.
static void on_exit_of_program(void) {
  pthread_mutex_lock(&flush_lock);
  exiting = 1;
  pthread_mutex_unlock(&flush_lock);
  fprintf(stderr, "empty client: received %llu bytes\n", (unsigned long long)delivered_bytes);
}

static int is_watched_call(const char *name, int with_waits) {
  static const char *const prefixes[] = {
      "cuLaunchKernel", "cuLaunchCooperativeKernel", "cuGraphLaunch",      "cuMemcpy",
      "cuMemset",       "cuCtxSynchronize",          "cuStreamSynchronize", "cuEventSynchronize",
  };
  for (size_t i = 0; i < COUNT(prefixes); i++)
    if (strncmp(name, prefixes[i], strlen(prefixes[i])) == 0) return with_waits || !strstr(name, "Synchronize");
  return 0;
}

static void watch_launches(CUpti_SubscriberHandle subscriber, int with_waits) {
  int enabled = 0;
  for (CUpti_CallbackId id = 1; id < CUPTI_DRIVER_TRACE_CBID_SIZE; id++) {
    const char *name = NULL;
    CUptiResult named = CUPTI(cuptiGetCallbackName)(CUPTI_CB_DOMAIN_DRIVER_API, id, &name);
    if (named != CUPTI_SUCCESS || !name || !is_watched_call(name, with_waits)) continue;
    enabled += CUPTI(cuptiEnableCallback)(1, subscriber, CUPTI_CB_DOMAIN_DRIVER_API, id) == CUPTI_SUCCESS;
  }
  if (!enabled) fail("cuptiEnableCallback", "no driver call could be enabled");
  // Touched now, so that no page fault falls in a timed turn.
  while (pooled < POOL_BUFFERS) pool[pooled++] = memset(new_buffer(), 1, BUFFER_BYTES);
  CHECKED(cuptiActivityRegisterCallbacks, on_request, on_complete);
  pthread_t flusher;
  if (pthread_create(&flusher, NULL, flush_periodically, NULL)) fail("pthread_create", "refused");
  atexit(on_exit_of_program);
}

int InitializeInjection(void) {
  static const CUpti_CallbackId resources[] = {
      CUPTI_CBID_RESOURCE_GRAPH_CREATED,     CUPTI_CBID_RESOURCE_GRAPH_DESTROY_STARTING,
      CUPTI_CBID_RESOURCE_GRAPHNODE_CREATED, CUPTI_CBID_RESOURCE_GRAPHNODE_DESTROY_STARTING,
      CUPTI_CBID_RESOURCE_GRAPHNODE_CLONED,  CUPTI_CBID_RESOURCE_GRAPHEXEC_CREATE_STARTING,
      CUPTI_CBID_RESOURCE_GRAPHEXEC_CREATED,
  };
  const char *path = getenv("EMPTY_CLIENT_CUPTI"), *mode = getenv("EMPTY_CLIENT_MODE");
  if (!path || !mode) fail("not set", "EMPTY_CLIENT_CUPTI or EMPTY_CLIENT_MODE");
  if (!(library = dlopen(path, RTLD_NOW))) fail("dlopen", dlerror());
  CUpti_SubscriberHandle subscriber;
  int traces = strcmp(mode, "trace") == 0, pauses = strcmp(mode, "paused") == 0;
  CHECKED(cuptiSubscribe, &subscriber, pauses ? on_callback_then_pause : on_callback, NULL);
  for (size_t i = 0; i < COUNT(resources); i++)
    CHECKED(cuptiEnableCallback, 1, subscriber, CUPTI_CB_DOMAIN_RESOURCE, resources[i]);
  pin_times_as_the_agent_does();
  if (traces || pauses) watch_launches(subscriber, traces);
  if (traces) set_tracing(1);
  return 1;
}
