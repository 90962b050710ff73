// Error checks, NVTX ranges, timed spinning and stream capture, for the test programs.
#pragma once
#include <cstdio>
#include <cstdlib>
#include <cuda.h>
#include <dlfcn.h>
#include <nvtx3/nvToolsExt.h>
#include <string>
#include <thread>
#include <vector>

// For runtime and driver calls alike: both give 0 for success.
#define CHECK(call)                                                               \
  do {                                                                            \
    if (int code = (call)) {                                                      \
      fprintf(stderr, "%s:%d: %s gave error %d\n", __FILE__, __LINE__, #call, code); \
      exit(1);                                                                    \
    }                                                                             \
  } while (0)

// By exact symbol, because cuda.h would choose the per-thread or the legacy variant for us.
template <class Function> static Function *driver(const char *name) {
  static void *library = dlopen("libcuda.so.1", RTLD_NOW);
  void *function = dlsym(library, name);
  if (!function) fprintf(stderr, "the driver has no %s\n", name), exit(1);
  return reinterpret_cast<Function *>(function);
}

struct Range {
  explicit Range(const std::string &name) { nvtxRangePushA(name.c_str()); }
  ~Range() { nvtxRangePop(); }
};

__device__ inline void spin(unsigned long long ns) {
  unsigned long long start, now;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(start));
  do asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
  while (now - start < ns);
}

inline cudaStream_t new_stream() {
  cudaStream_t stream;
  CHECK(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
  return stream;
}

template <class Work> cudaGraph_t capture(cudaStream_t stream, Work work) {
  cudaGraph_t graph;
  CHECK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeThreadLocal));
  work();
  CHECK(cudaStreamEndCapture(stream, &graph));
  return graph;
}

inline cudaGraphExec_t instantiate(cudaGraph_t graph) {
  cudaGraphExec_t exec;
  CHECK(cudaGraphInstantiateWithFlags(&exec, graph, 0));
  return exec;
}

// Makes later work in `waiter` depend on the work so far in `leader`.
inline void follow(cudaStream_t waiter, cudaStream_t leader) {
  cudaEvent_t event;
  CHECK(cudaEventCreateWithFlags(&event, cudaEventDisableTiming));
  CHECK(cudaEventRecord(event, leader));
  CHECK(cudaStreamWaitEvent(waiter, event));
}

template <class Work> void on_threads(int count, Work work) {
  std::vector<std::thread> threads;
  for (int index = 0; index < count; index++) threads.emplace_back(work, index);
  for (std::thread &thread : threads) thread.join();
}

// Pinned host memory and device memory to copy between.
struct Buffers {
  static constexpr size_t BYTES = 1 << 17;
  void *host, *device, *other;
  Buffers() {
    CHECK(cudaMallocHost(&host, BYTES));
    CHECK(cudaMalloc(&device, BYTES));
    CHECK(cudaMalloc(&other, BYTES));
  }
};
