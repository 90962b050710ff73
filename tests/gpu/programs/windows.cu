// Does, after the first window of PC sampling has closed, what windows could get wrong. Another thread
// polls the driver throughout. Prints the longest step beside a persistent kernel, in milliseconds.
#include "support.cuh"
#include <atomic>
#include <chrono>

using Clock = std::chrono::steady_clock;
constexpr int KERNEL_NS = 20'000, STREAMS = 40;

__global__ void early() { spin(KERNEL_NS); }
__global__ void late() { spin(KERNEL_NS); }
__global__ void late_in_graph() { spin(KERNEL_NS); }
__global__ void persistent(volatile int *is_released) {
  while (!*is_released) __nanosleep(1000);
}

// Returns the longest step's milliseconds.
template <class Step> static double repeat_for(double seconds, Step step) {
  std::chrono::duration<double, std::milli> longest{};
  auto end = Clock::now() + std::chrono::duration<double>(seconds);
  for (auto start = Clock::now(); start < end; start = Clock::now()) {
    step();
    longest = std::max<decltype(longest)>(longest, Clock::now() - start);
  }
  CHECK(cudaGetLastError());
  return longest.count();
}

static void run(cudaStream_t stream, void (*kernel)()) {
  for (int i = 0; i < 20; i++) kernel<<<1, 32, 0, stream>>>();
  CHECK(cudaStreamSynchronize(stream));
}

static void poll_driver(const std::atomic<bool> &is_over) {
  cudaStreamCaptureMode mode = cudaStreamCaptureModeRelaxed;
  CHECK(cudaThreadExchangeStreamCaptureMode(&mode));
  cudaStream_t stream = new_stream();
  cudaEvent_t event;
  CHECK(cudaEventCreate(&event));
  while (!is_over) {
    CHECK(cudaEventRecord(event, stream));
    CHECK(cudaStreamWaitEvent(stream, event));
    while (cudaEventQuery(event) == cudaErrorNotReady || cudaStreamQuery(stream) == cudaErrorNotReady) {}
  }
}

static void late_code(cudaStream_t stream) {
  // This loads the function, well before its first launch.
  cudaFuncAttributes attributes;
  CHECK(cudaFuncGetAttributes(&attributes, late));
  repeat_for(0.1, [&] { run(stream, early); });
  run(stream, late);
  cudaGraph_t graph;
  CHECK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
  for (int i = 0; i < 20; i++) late_in_graph<<<1, 32, 0, stream>>>();
  // Long enough for a window to fall due.
  std::this_thread::sleep_for(std::chrono::seconds(3));
  CHECK(cudaStreamEndCapture(stream, &graph));
  cudaGraphExec_t exec = instantiate(graph);
  repeat_for(5, [&] {
    CHECK(cudaGraphLaunch(exec, stream));
    run(stream, late);
  });
}

static double beside_persistent_kernel(int *is_released) {
  std::vector<cudaStream_t> streams;
  while (streams.size() < STREAMS) streams.push_back(new_stream());
  *is_released = 0;
  persistent<<<1, 1, 0, new_stream()>>>(is_released);
  double longest = repeat_for(4, [&] {
    for (cudaStream_t stream : streams) run(stream, early);
  });
  *is_released = 1;
  repeat_for(3, [&] { run(streams[0], early); });
  return longest;
}

int main(int argc, char **argv) {
  if (argc != 2) return fprintf(stderr, "usage: windows late|persistent\n"), 2;
  cudaStream_t stream = new_stream();
  int *is_released;
  CHECK(cudaMallocHost(&is_released, sizeof *is_released));
  *is_released = 1;
  persistent<<<1, 1, 0, stream>>>(is_released);
  std::atomic<bool> is_over = false;
  std::thread poller(poll_driver, std::cref(is_over));
  repeat_for(2.7, [&] { run(stream, early); });
  if (argv[1] == std::string("late")) late_code(stream);
  else printf("result %.0f\n", beside_persistent_kernel(is_released));
  is_over = true;
  poller.join();
}
