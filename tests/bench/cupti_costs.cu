// cupti_costs LIBCUPTI: what CUPTI itself costs in each state and with each of its settings, and what
// a full detach leaves behind. Detaching lets one process try them all in turn. See docs/benchmarks.md.
#include "support.cuh"
#include <algorithm>
#include <chrono>
#include <cstring>
#include <cupti.h>
#include <functional>
#include <malloc.h>
#include <mutex>
#include <utility>

static void *library;
#define CUPTI(function, ...) CHECK(((decltype(&function))dlsym(library, #function))(__VA_ARGS__))

constexpr int ROUNDS = 30, STEPS = 6, LAUNCHES = 200, NODES = 300;
constexpr size_t LARGEST_BUFFER = 1 << 20;
static const CUpti_ActivityKind KINDS[] = {CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL, CUPTI_ACTIVITY_KIND_MEMCPY,
                                           CUPTI_ACTIVITY_KIND_MEMSET};
static CUpti_SubscriberHandle subscriber;
static cudaStream_t stream;
static cudaGraphExec_t graph;
static std::mutex pool_lock;
static std::vector<uint8_t *> pool;
static size_t buffer_bytes, delivered_bytes;

__global__ void nothing() {}

static void launch(int kernels) {
  for (int i = 0; i < kernels; i++) nothing<<<1, 32, 0, stream>>>();
}

static void step(bool replays) {
  if (replays) CHECK(cudaGraphLaunch(graph, stream));
  else launch(LAUNCHES);
  CHECK(cudaStreamSynchronize(stream));
}

static double milliseconds(const std::function<void()> &work) {
  auto start = std::chrono::steady_clock::now();
  work();
  return std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - start).count();
}

static void on_request(uint8_t **buffer, size_t *size, size_t *most_records) {
  std::lock_guard held(pool_lock);
  CHECK(pool.empty());
  *buffer = pool.back(), *size = buffer_bytes, *most_records = 0;
  pool.pop_back();
}

static void recycle(uint8_t *buffer, size_t used) {
  memset(buffer, 0, used);
  std::lock_guard held(pool_lock);
  pool.push_back(buffer);
  delivered_bytes += used;
}

static void subscribe() {
  CUPTI(cuptiSubscribe, &subscriber, [](void *, CUpti_CallbackDomain, CUpti_CallbackId, const void *) {}, nullptr);
}

static void watch() {
  subscribe();
  for (int id : {CUPTI_DRIVER_TRACE_CBID_cuLaunchKernel, CUPTI_DRIVER_TRACE_CBID_cuGraphLaunch})
    CUPTI(cuptiEnableCallback, 1, subscriber, CUPTI_CB_DOMAIN_DRIVER_API, id);
}

struct Settings {
  size_t buffer_bytes = LARGEST_BUFFER;
  // CUPTI's own default is not pinned.
  uint8_t per_thread = 1, pinned = 1, zeroed = 0;
};

static void trace(Settings settings) {
  size_t one = 1;
  watch();
  buffer_bytes = settings.buffer_bytes;
  CUPTI(cuptiActivitySetAttribute, CUPTI_ACTIVITY_ATTR_PER_THREAD_ACTIVITY_BUFFER, &one, &settings.per_thread);
  CUPTI(cuptiActivitySetAttribute, CUPTI_ACTIVITY_ATTR_MEM_ALLOCATION_TYPE_HOST_PINNED, &one, &settings.pinned);
  CUPTI(cuptiActivitySetAttribute, CUPTI_ACTIVITY_ATTR_ZEROED_OUT_ACTIVITY_BUFFER, &one, &settings.zeroed);
  CUPTI(cuptiActivityRegisterCallbacks, on_request,
        [](CUcontext, uint32_t, uint8_t *buffer, size_t, size_t used) { recycle(buffer, used); });
  for (auto kind : KINDS) CUPTI(cuptiActivityEnable, kind);
}

#if CUPTI_API_VERSION >= 130300
// Through the second family of calls. With `is_small`, only the fields that the agent reads.
static void trace_kernels(uint8_t is_small) {
  static int fields[] = {KERNEL_FIELD_KIND, KERNEL_FIELD_REGISTERS_PER_THREAD, KERNEL_FIELD_START, KERNEL_FIELD_END,
                         KERNEL_FIELD_DEVICE_ID, KERNEL_FIELD_CONTEXT_ID, KERNEL_FIELD_STREAM_ID,
                         KERNEL_FIELD_GRID_X, KERNEL_FIELD_GRID_Y, KERNEL_FIELD_GRID_Z,
                         KERNEL_FIELD_BLOCK_X, KERNEL_FIELD_BLOCK_Y, KERNEL_FIELD_BLOCK_Z,
                         KERNEL_FIELD_STATIC_SHARED_MEMORY, KERNEL_FIELD_DYNAMIC_SHARED_MEMORY,
                         KERNEL_FIELD_CORRELATION_ID, KERNEL_FIELD_NAME, KERNEL_FIELD_GRAPH_NODE_ID, KERNEL_FIELD_GRAPH_ID};
  CUpti_ActivityConfig config = {sizeof config, {sizeof config.fieldSelection, std::size(fields), fields}};
  size_t one = 1;
  watch();
  buffer_bytes = LARGEST_BUFFER;
  CUPTI(cuptiActivitySetAttribute_v2, subscriber, CUPTI_ACTIVITY_ATTR_USER_DEFINED_RECORDS, &one, &is_small);
  CUPTI(cuptiActivityRegisterCallbacks_v2, subscriber,
        [](uint8_t **buffer, size_t *size, size_t *most, CUpti_BufferCallbackRequestInfo *) { on_request(buffer, size, most); },
        [](uint8_t *buffer, size_t, size_t used, CUpti_BufferCallbackCompleteInfo *) { recycle(buffer, used); });
  CUPTI(cuptiActivityEnable_v2, subscriber, KINDS[0], is_small ? &config : nullptr);
}
#endif

struct State {
  const char *name;
  std::function<void()> enter;
  // For the launch loop and the graph loop.
  std::vector<double> ms[2];
  // Shows that a cheap setting still traces.
  size_t bytes_a_kernel;
};

static double median(std::vector<double> values) {
  std::sort(values.begin(), values.end());
  return values[values.size() / 2];
}

static long heap_bytes() {
  struct mallinfo2 heap = mallinfo2();
  return heap.uordblks + heap.hblkhd;
}

static void detach() {
  CUPTI(cuptiActivityFlushAll, CUPTI_ACTIVITY_FLAG_FLUSH_FORCED);
  CUPTI(cuptiFinalize);
}

static void time_loops(std::vector<double> (&ms)[2]) {
  for (bool replays : {false, true}) {
    step(replays);
    ms[replays].push_back(milliseconds([&] {
      for (int i = 0; i < STEPS; i++) step(replays);
    }));
  }
}

static void compare(std::vector<State> states) {
  for (int round = 0; round < ROUNDS; round++)
    for (State &state : states) {
      std::vector<double> bare[2];
      time_loops(bare);
      state.enter();
      time_loops(state.ms);
      detach();
      state.bytes_a_kernel = std::exchange(delivered_bytes, 0) / ((STEPS + 1) * (LAUNCHES + NODES));
      for (int loop : {0, 1}) state.ms[loop].back() /= bare[loop].back();
    }
  for (State &state : states)
    printf("| %s | %.2f | %.2f | %zu |\n", state.name, median(state.ms[0]), median(state.ms[1]), state.bytes_a_kernel);
}

static void cycle() {
  std::vector<double> attaching, detaching;
  long before = heap_bytes();
  for (int round = 0; round < ROUNDS; round++) {
    attaching.push_back(milliseconds([] { trace({}); }));
    step(false), step(true);
    detaching.push_back(milliseconds(detach));
  }
  printf("\nAn attach takes %.1f ms and a detach %.1f ms. Each pair leaves %ld bytes on the heap.\n", median(attaching),
         median(detaching), (heap_bytes() - before) / ROUNDS);
}

int main(int argc, char **argv) {
  if (argc != 2) return fprintf(stderr, "usage: cupti_costs LIBCUPTI\n"), 2;
  if (!(library = dlopen(argv[1], RTLD_NOW))) return fprintf(stderr, "%s\n", dlerror()), 2;
  setvbuf(stdout, nullptr, _IOLBF, 0);
  for (int i = 0; i < 128; i++) pool.push_back((uint8_t *)memset(aligned_alloc(4096, LARGEST_BUFFER), 0, LARGEST_BUFFER));
  stream = new_stream();
  graph = instantiate(capture(stream, [] { launch(NODES); }));
  puts("| Time, over bare | Launch loop | Graph loop | Bytes a kernel |\n|---|---|---|---|");
  compare({
      {"Subscribed", subscribe},
      {"With launch callbacks", watch},
      {"Tracing", [] { trace({}); }},
      {"Buffers of 64 KiB", [] { trace({.buffer_bytes = 64 << 10}); }},
      {"One buffer for all threads", [] { trace({.per_thread = 0}); }},
      {"Times kept in GPU memory", [] { trace({.pinned = 0}); }},
      {"Zeroed buffers", [] { trace({.zeroed = 1}); }},
  });
  cycle();
#if CUPTI_API_VERSION >= 130300
  // Last, since the choice of records may outlive a detach.
  compare({{"Whole records", [] { trace_kernels(0); }}, {"Small records", [] { trace_kernels(1); }}});
#endif
}
