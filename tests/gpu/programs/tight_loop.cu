// tight_loop THREADS STEPS: each thread launches 200 empty kernels a step, as fast as it can.
#include "support.cuh"

__global__ void nothing() {}

int main(int argc, char **argv) {
  if (argc != 3) return fprintf(stderr, "usage: tight_loop THREADS STEPS\n"), 2;
  on_threads(atoi(argv[1]), [&](int) {
    cudaStream_t stream = new_stream();
    for (int step = 0; step < atoi(argv[2]); step++) {
      for (int i = 0; i < 200; i++) nothing<<<1, 32, 0, stream>>>();
      CHECK(cudaStreamSynchronize(stream));
    }
  });
}
