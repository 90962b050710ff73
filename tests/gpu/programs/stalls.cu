// A kernel that waits for memory and one that waits for arithmetic units, for PC sampling.
// The tests find the hot lines by their comments.
#include "support.cuh"

constexpr unsigned ENTRIES = 1u << 27;

__global__ void gather(const unsigned *next, unsigned *out, int steps) {
  unsigned at = blockIdx.x * blockDim.x + threadIdx.x;
#pragma unroll 1
  for (int i = 0; i < steps; i++) at = (next[at] + at * 2654435761u + i) % ENTRIES;  // hot: gather
  out[blockIdx.x * blockDim.x + threadIdx.x] = at;
}

__device__ inline double iterate(double x) {
  return x * x + 0.25;  // hot: arithmetic
}

__global__ void arithmetic(double *out, int steps) {
  double a = threadIdx.x * 1e-4, b = a + 1e-3, c = a + 2e-3, d = a + 3e-3;
#pragma unroll 32
  for (int i = 0; i < steps; i++) a = iterate(a), b = iterate(b), c = iterate(c), d = iterate(d);
  out[blockIdx.x * blockDim.x + threadIdx.x] = a + b + c + d;
}

static void run(const std::string &how, int rounds) {
  cudaStream_t stream = new_stream();
  unsigned *next;
  double *out;
  CHECK(cudaMalloc(&next, ENTRIES * sizeof *next));
  CHECK(cudaMemsetAsync(next, 0, ENTRIES * sizeof *next, stream));
  CHECK(cudaMalloc(&out, 8 << 20));
  auto compute = [&](const char *name, int steps) {
    Range range(name);
    arithmetic<<<1056, 256, 0, stream>>>(out, steps);
  };
  auto round = [&] {
    (Range("memory"), gather<<<528, 256, 0, stream>>>(next, (unsigned *)out, 200));
    compute("long", 3 * 2048);
    compute("short", 2048);
  };
  cudaGraphExec_t exec = how == "graph" ? instantiate(capture(stream, round)) : nullptr;
  for (int i = 0; i < rounds; i++) {
    if (exec) CHECK(cudaGraphLaunch(exec, stream));
    else round();
    CHECK(cudaStreamSynchronize(stream));
  }
}

// Each round loads a module, runs its kernel for a few milliseconds, and unloads it.
static void reload(int rounds) {
  const char *ptx = R"(.version 7.0
    .target sm_70
    .address_size 64
    .entry fleeting() { .reg .u32 left; .reg .pred more; mov.u32 left, 2000;
      AGAIN: nanosleep.u32 1000; sub.u32 left, left, 1; setp.ne.u32 more, left, 0; @more bra AGAIN; })";
  CHECK(cudaFree(nullptr));
  for (int i = 0; i < rounds; i++) {
    CUmodule module;
    CUfunction function;
    CHECK(driver<decltype(cuModuleLoadData)>("cuModuleLoadData")(&module, ptx));
    CHECK(driver<decltype(cuModuleGetFunction)>("cuModuleGetFunction")(&function, module, "fleeting"));
    CHECK(driver<decltype(cuLaunchKernel)>("cuLaunchKernel")(function, 64, 1, 1, 32, 1, 1, 0, 0, nullptr, nullptr));
    CHECK(cudaDeviceSynchronize());
    CHECK(driver<decltype(cuModuleUnload)>("cuModuleUnload")(module));
  }
}

int main(int argc, char **argv) {
  if (argc != 3) return fprintf(stderr, "usage: stalls eager|graph|reset|reload ROUNDS\n"), 2;
  std::string how = argv[1];
  int rounds = atoi(argv[2]);
  if (how == "reload") return reload(rounds), 0;
  for (int life = 0; life < (how == "reset" ? 2 : 1); life++) {
    run(how, rounds);
    if (how == "reset") CHECK(cudaDeviceReset());
  }
}
