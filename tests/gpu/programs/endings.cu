// Finishes 100 kernels under the range "finished", and then ends badly in the way named.
#include "support.cuh"
#include <csignal>
#include <unistd.h>

__global__ void brief() {}
__global__ void failing() { __trap(); }
// Endless as far as the test can tell, but it does not hold the GPU for ever if the test fails.
__global__ void endless() { spin(20'000'000'000); }

static void finish_kernels(const char *name) {
  Range range(name);
  for (int i = 0; i < 100; i++) brief<<<1, 32>>>();
  CHECK(cudaDeviceSynchronize());
}

static int sticky_error() {
  // A fault may take the last second of records with it.
  usleep(1'200'000);
  failing<<<1, 32>>>();
  bool failed = cudaDeviceSynchronize() != cudaSuccess;
  brief<<<1, 32>>>();
  return failed && cudaDeviceSynchronize() != cudaSuccess ? 3 : 4;
}

static int reset() {
  CHECK(cudaDeviceReset());
  finish_kernels("after");
  CHECK(cudaDeviceReset());
  return 0;
}

// Through the driver: launching through a runtime that is unloading crashes with no profiler at all.
static int exit_while_launching() {
  CUcontext context;
  CUmodule module;
  CUfunction function;
  CHECK(driver<decltype(cuDevicePrimaryCtxRetain)>("cuDevicePrimaryCtxRetain")(&context, 0));
  CHECK(driver<decltype(cuModuleLoadData)>("cuModuleLoadData")(
      &module, ".version 7.0\n.target sm_70\n.address_size 64\n.entry racing() { ret; }"));
  CHECK(driver<decltype(cuModuleGetFunction)>("cuModuleGetFunction")(&function, module, "racing"));
  auto launch = driver<decltype(cuLaunchKernel)>("cuLaunchKernel");
  auto wait = driver<decltype(cuStreamSynchronize)>("cuStreamSynchronize");
  for (int i = 0; i < 4; i++)
    std::thread([=, stream = new_stream()] {
      CHECK(cudaSetDevice(0));
      // Errors are expected once the driver shuts down.
      for (long n = 1;; n++) {
        Range range("launching");
        launch(function, 1, 1, 1, 32, 1, 1, 0, stream, nullptr, nullptr);
        if (n % 100 == 0) wait(stream);
      }
    }).detach();
  usleep(200'000);
  return 7;
}

static int kill_during_kernel() {
  Range range("hanging");
  endless<<<1, 32>>>();
  CHECK(cudaGetLastError());
  // The finished kernels share a buffer with this one. Give the agent time to see the stall.
  sleep(4);
  return raise(SIGKILL);
}

int main(int argc, char **argv) {
  std::string ending = argc == 2 ? argv[1] : "";
  finish_kernels("finished");
  if (ending == "sticky-error") return sticky_error();
  if (ending == "reset") return reset();
  if (ending == "exit") return exit_while_launching();
  if (ending == "kill") return kill_during_kernel();
  return fprintf(stderr, "usage: endings sticky-error|reset|exit|kill\n"), 2;
}
