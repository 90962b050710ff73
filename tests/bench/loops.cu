// The benchmark's workloads in plain CUDA. It takes turns on request: see ../gpu/worker.py.
#include "flood.cuh"
#include <chrono>
#include <cstring>
#include <functional>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

using Run = std::function<void(long steps)>;

static Run prepare(const std::string &workload) {
  if (workload == "flood") return [flood = new Flood](long steps) { flood->run(steps); };
  cudaStream_t stream = new_stream();
  auto launch = [stream](int kernels) {
    for (int i = 0; i < kernels; i++) nothing<<<1, 32, 0, stream>>>();
  };
  cudaGraphExec_t exec = nullptr;
  if (workload == "graph-loop") exec = instantiate(capture(stream, [&] { launch(300); }));
  return [=](long steps) {
    for (long i = 0; i < steps; i++) {
      if (exec) CHECK(cudaGraphLaunch(exec, stream));
      else launch(200);
      CHECK(cudaStreamSynchronize(stream));
    }
    CHECK(cudaGetLastError());
  };
}

int main(int argc, char **argv) {
  if (argc != 2) return fprintf(stderr, "usage: loops SOCKET\n"), 2;
  CHECK(cudaFree(nullptr));
  sockaddr_un address = {AF_UNIX};
  strncpy(address.sun_path, argv[1], sizeof address.sun_path - 1);
  int channel = socket(AF_UNIX, SOCK_STREAM, 0);
  CHECK(connect(channel, (sockaddr *)&address, sizeof address));
  dprintf(channel, "%d\n", getpid());

  FILE *requests = fdopen(channel, "r");
  char workload[32];
  long untimed, timed;
  std::string prepared;
  Run run;
  while (fscanf(requests, "%31s %ld %ld", workload, &untimed, &timed) == 3) {
    Range range(workload);
    if (prepared != workload) run = prepare(prepared = workload);
    run(untimed);
    auto start = std::chrono::steady_clock::now();
    run(timed);
    std::chrono::nanoseconds taken = std::chrono::steady_clock::now() - start;
    dprintf(channel, "%ld\n", (long)taken.count());
  }
}
