// As many GPU operations a second as we can make: several threads replay wide graphs of empty
// kernels, each graph with a copy and a memset node.
#pragma once
#include "support.cuh"

__global__ void nothing() {}

class Flood {
public:
  static constexpr int THREADS = 8, BRANCHES = 4, NODES = 500;

  Flood() {
    for (Lane &lane : lanes) {
      lane.stream = new_stream();
      lane.exec = instantiate(wide_graph(lane.stream));
    }
  }

  // Runs THREADS * NODES * replays operations, under the range "flood", and waits for them.
  void run(long replays) {
    on_threads(THREADS, [&](int index) {
      Range range("flood");
      const Lane &lane = lanes[index];
      for (long i = 1; i <= replays; i++) {
        CHECK(cudaGraphLaunch(lane.exec, lane.stream));
        if (i % 8 == 0 || i == replays) CHECK(cudaStreamSynchronize(lane.stream));
      }
    });
  }

private:
  struct Lane {
    cudaStream_t stream;
    cudaGraphExec_t exec;
  } lanes[THREADS];

  static cudaGraph_t wide_graph(cudaStream_t stream) {
    Buffers b;
    cudaStream_t branches[BRANCHES];
    for (cudaStream_t &branch : branches) branch = new_stream();
    return capture(stream, [&] {
      CHECK(cudaMemcpyAsync(b.device, b.host, 4096, cudaMemcpyHostToDevice, stream));
      for (cudaStream_t branch : branches) follow(branch, stream);
      for (int i = 0; i < NODES - 2; i++) nothing<<<1, 32, 0, branches[i % BRANCHES]>>>();
      for (cudaStream_t branch : branches) follow(stream, branch);
      CHECK(cudaMemsetAsync(b.other, 0, 4096, stream));
    });
  }
};
