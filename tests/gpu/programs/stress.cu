// stress SECONDS [replays|no-replays]: six threads launch kernels and capture, replay and destroy
// graphs. Prints the true count of each kernel that ran, and the nanoseconds that it spins for.
#include "support.cuh"
#include <atomic>
#include <chrono>
#include <cstring>
#include <random>

constexpr int EAGER_NS = 20'000, FRESH_NS = 30'000, LASTING_NS = 50'000;
__global__ void eager() { spin(EAGER_NS); }
__global__ void in_fresh_graph() { spin(FRESH_NS); }
__global__ void in_lasting_graph() { spin(LASTING_NS); }

static std::atomic<long> eager_count, fresh_count, lasting_count;

static cudaGraphExec_t chain(cudaStream_t stream, void (*kernel)(), int nodes) {
  cudaGraph_t graph = capture(stream, [&] {
    for (int i = 0; i < nodes; i++) kernel<<<1, 32, 0, stream>>>();
  });
  cudaGraphExec_t exec = instantiate(graph);
  CHECK(cudaGraphDestroy(graph));
  return exec;
}

static void churn(int seed, double seconds, bool has_replays) {
  std::minstd_rand random(seed + 1);
  auto up_to = [&](int most) { return 1 + int(random() % most); };
  cudaStream_t stream = new_stream();
  // It is replayed both inside and outside windows, which is what can falsify times.
  constexpr int LASTING_NODES = 5;
  cudaGraphExec_t lasting = chain(stream, in_lasting_graph, LASTING_NODES);
  auto end = std::chrono::steady_clock::now() + std::chrono::duration<double>(seconds);
  while (std::chrono::steady_clock::now() < end) {
    Range range("round");
    int launches = up_to(20), nodes = up_to(8), replays = has_replays ? up_to(4) : 0;
    for (int i = 0; i < launches; i++) eager<<<1, 32, 0, stream>>>();
    cudaGraphExec_t fresh = chain(stream, in_fresh_graph, nodes);
    for (int i = 0; i < replays; i++) {
      CHECK(cudaGraphLaunch(fresh, stream));
      CHECK(cudaGraphLaunch(lasting, stream));
    }
    CHECK(cudaGraphExecDestroy(fresh));
    CHECK(cudaStreamSynchronize(stream));
    CHECK(cudaGetLastError());
    eager_count += launches;
    fresh_count += nodes * replays;
    lasting_count += LASTING_NODES * replays;
  }
}

int main(int argc, char **argv) {
  if (argc != 2 && argc != 3) return fprintf(stderr, "usage: stress SECONDS [replays|no-replays]\n"), 2;
  bool has_replays = argc == 2 || strcmp(argv[2], "no-replays");
  CHECK(cudaFree(nullptr));
  on_threads(6, [&](int index) { churn(index, atof(argv[1]), has_replays); });
  printf(R"json(result {"eager()": [%ld, %d])json", eager_count.load(), EAGER_NS);
  if (has_replays)
    printf(R"json(, "in_fresh_graph()": [%ld, %d], "in_lasting_graph()": [%ld, %d])json", fresh_count.load(), FRESH_NS,
           lasting_count.load(), LASTING_NS);
  puts("}");
}
