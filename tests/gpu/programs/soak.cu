// Runs at least a given number of operations through graphs, and prints its memory use on the way.
#include "flood.cuh"
#include <chrono>
#include <fstream>
#include <unistd.h>

static long host_mib() {
  long size, resident;
  std::ifstream("/proc/self/statm") >> size >> resident;
  return resident * sysconf(_SC_PAGESIZE) >> 20;
}

// Of the whole device, so no other process may be using it.
static long gpu_mib() {
  size_t free, total;
  CHECK(cudaMemGetInfo(&free, &total));
  return (total - free) >> 20;
}

int main(int argc, char **argv) {
  if (argc != 2) return fprintf(stderr, "usage: soak OPERATIONS\n"), 2;
  constexpr long STAGES = 20, PER_REPLAY = STAGES * Flood::THREADS * Flood::NODES;
  long replays = (atol(argv[1]) + PER_REPLAY - 1) / PER_REPLAY;
  std::string host, gpu;
  Flood flood;
  auto start = std::chrono::steady_clock::now();
  for (int stage = 0; stage < STAGES; stage++) {
    flood.run(replays);
    host += (stage ? ", " : "") + std::to_string(host_mib());
    gpu += (stage ? ", " : "") + std::to_string(gpu_mib());
    fprintf(stderr, "stage %d: host %ld MiB, GPU %ld MiB\n", stage, host_mib(), gpu_mib());
  }
  std::chrono::duration<double> taken = std::chrono::steady_clock::now() - start;
  printf(R"(result {"operations": %ld, "seconds": %f, "host_mib": [%s], "gpu_mib": [%s]})" "\n",
         replays * PER_REPLAY, taken.count(), host.c_str(), gpu.c_str());
}
