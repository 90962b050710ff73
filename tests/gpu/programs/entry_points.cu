// Calls each way of starting GPU work a given number of times, under a range named after it.
#include "support.cuh"

__global__ void probe() {}
__device__ char symbol[Buffers::BYTES];

static int calls;
static constexpr size_t BYTES = Buffers::BYTES, PITCH = 1024, WIDTH = 512, HEIGHT = 64;

template <class Call> static void repeat(const char *name, Call call) {
  Range range(name);
  for (int i = 0; i < calls; i++) CHECK(call());
  CHECK(cudaDeviceSynchronize());
}

#define RUNTIME(function, ...) repeat(#function, [&] { return function(__VA_ARGS__); })
#define DRIVER(like, name, ...) repeat(name, [&] { return driver<decltype(like)>(name)(__VA_ARGS__); })

static void launch_kernels() {
  repeat("chevrons", [] { return probe<<<1, 32>>>(), cudaGetLastError(); });
  repeat("cudaStreamPerThread", [] { return probe<<<1, 32, 0, cudaStreamPerThread>>>(), cudaGetLastError(); });
  RUNTIME(cudaLaunchKernel, (void *)probe, dim3(1), dim3(32), nullptr, 0, nullptr);
  RUNTIME(cudaLaunchCooperativeKernel, (void *)probe, dim3(1), dim3(32), nullptr, 0, nullptr);
  cudaLaunchConfig_t config = {dim3(1), dim3(32)};
  repeat("cudaLaunchKernelEx", [&] { return cudaLaunchKernelExC(&config, (void *)probe, nullptr); });

  CUfunction function;
  CHECK(cudaGetFuncBySymbol(&function, (void *)probe));
  for (const char *name : {"cuLaunchKernel", "cuLaunchKernel_ptsz"})
    DRIVER(cuLaunchKernel, name, function, 1, 1, 1, 32, 1, 1, 0, nullptr, nullptr, nullptr);
  for (const char *name : {"cuLaunchCooperativeKernel", "cuLaunchCooperativeKernel_ptsz"})
    DRIVER(cuLaunchCooperativeKernel, name, function, 1, 1, 1, 32, 1, 1, 0, nullptr, nullptr);
  CUlaunchConfig driver_config = {1, 1, 1, 32, 1, 1};
  for (const char *name : {"cuLaunchKernelEx", "cuLaunchKernelEx_ptsz"})
    DRIVER(cuLaunchKernelEx, name, &driver_config, function, nullptr, nullptr);
}

static void launch_graphs(const Buffers &b) {
  cudaStream_t stream = new_stream();
  cudaGraphExec_t exec = instantiate(capture(stream, [&] {
    CHECK(cudaMemcpyAsync(b.device, b.host, BYTES, cudaMemcpyHostToDevice, stream));
    probe<<<1, 32, 0, stream>>>();
    CHECK(cudaMemsetAsync(b.other, 0, BYTES, stream));
  }));
  RUNTIME(cudaGraphLaunch, exec, nullptr);
  for (const char *name : {"cuGraphLaunch", "cuGraphLaunch_ptsz"}) DRIVER(cuGraphLaunch, name, exec, nullptr);
}

static void copy_and_set(const Buffers &b) {
  RUNTIME(cudaMemcpy, b.device, b.host, BYTES, cudaMemcpyHostToDevice);
  RUNTIME(cudaMemcpyAsync, b.host, b.device, BYTES, cudaMemcpyDeviceToHost);
  RUNTIME(cudaMemcpy2D, b.device, PITCH, b.host, PITCH, WIDTH, HEIGHT, cudaMemcpyHostToDevice);
  RUNTIME(cudaMemcpy2DAsync, b.host, PITCH, b.device, PITCH, WIDTH, HEIGHT, cudaMemcpyDeviceToHost);
  RUNTIME(cudaMemcpyToSymbol, symbol, b.host, BYTES);
  repeat("cudaMemcpyDefault", [&] { return cudaMemcpy(b.other, b.device, BYTES, cudaMemcpyDefault); });
  cudaMemcpy3DParms box = {};
  box.srcPtr = make_cudaPitchedPtr(b.device, PITCH, WIDTH, HEIGHT);
  box.dstPtr = make_cudaPitchedPtr(b.other, PITCH, WIDTH, HEIGHT);
  box.extent = make_cudaExtent(WIDTH, HEIGHT, 1);
  box.kind = cudaMemcpyDeviceToDevice;
  RUNTIME(cudaMemcpy3DAsync, &box);
  RUNTIME(cudaMemset, b.device, 1, BYTES);
  RUNTIME(cudaMemsetAsync, b.device, 2, BYTES);
  RUNTIME(cudaMemset2D, b.device, PITCH, 3, WIDTH, HEIGHT);
  RUNTIME(cudaMemset2DAsync, b.device, PITCH, 4, WIDTH, HEIGHT);

  CUdeviceptr device = (CUdeviceptr)b.device, other = (CUdeviceptr)b.other;
  DRIVER(cuMemcpyHtoDAsync, "cuMemcpyHtoDAsync_v2", device, b.host, BYTES, nullptr);
  DRIVER(cuMemcpyDtoH, "cuMemcpyDtoH_v2_ptds", b.host, device, BYTES);
  DRIVER(cuMemcpy, "cuMemcpy", other, device, BYTES);
  DRIVER(cuMemsetD32Async, "cuMemsetD32Async", device, 5, BYTES / 4, nullptr);
}

// One GPU is enough: the peer is the same device, in the end through a second context.
static void copy_to_peers(const Buffers &b) {
  RUNTIME(cudaMemcpyPeer, b.other, 0, b.device, 0, BYTES);
  RUNTIME(cudaMemcpyPeerAsync, b.other, 0, b.device, 0, BYTES);
  CUcontext own, peer;
  CUdeviceptr remote;
  {
    Range range("setup");
    CHECK(driver<decltype(cuCtxGetCurrent)>("cuCtxGetCurrent")(&own));
    CHECK((driver<CUresult(CUcontext *, unsigned, CUdevice)>("cuCtxCreate_v2")(&peer, 0, 0)));
    CHECK(driver<decltype(cuMemAlloc)>("cuMemAlloc_v2")(&remote, BYTES));
    CHECK(driver<decltype(cuCtxSetCurrent)>("cuCtxSetCurrent")(own));
  }
  DRIVER(cuMemcpyPeer, "cuMemcpyPeer", remote, peer, (CUdeviceptr)b.device, own, BYTES);
}

static void launch_from_thread(int index) {
  Range range("thread " + std::to_string(index));
  cudaStream_t streams[] = {new_stream(), new_stream()};
  for (int i = 0; i < 500; i++)
    for (cudaStream_t stream : streams) probe<<<1, 32, 0, stream>>>();
  for (cudaStream_t stream : streams) CHECK(cudaStreamSynchronize(stream));
}

int main(int argc, char **argv) {
  if (argc != 2) return fprintf(stderr, "usage: entry_points CALLS\n"), 2;
  calls = atoi(argv[1]);
  nvtxRangePushA("setup");
  Buffers buffers;
  // Loading the module may initialise the symbol with an operation of the driver's own.
  void *address;
  CHECK(cudaGetSymbolAddress(&address, symbol));
  nvtxRangePop();

  launch_kernels();
  launch_graphs(buffers);
  copy_and_set(buffers);
  on_threads(4, launch_from_thread);
  copy_to_peers(buffers);
}
