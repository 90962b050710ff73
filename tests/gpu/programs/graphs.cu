// Takes graphs through every stage of their lives, and replays each under a range of its own.
// All are built under "building", which was open before capture and so belongs to no node.
#include "support.cuh"

__global__ void first(int ns) { spin(ns); }
__global__ void second(int ns) { spin(ns); }

static cudaStream_t stream;

template <class Work> static cudaGraph_t build(Work work) {
  Range range("building");
  return capture(stream, work);
}

static void layer(int ns) {
  { Range range("attention"); first<<<1, 32, 0, stream>>>(ns); }
  { Range range("mlp"); for (int i = 0; i < 2; i++) second<<<1, 32, 0, stream>>>(ns); }
}

static cudaGraph_t build_layer() { return build([] { layer(1000); }); }

static cudaGraph_t build_layer(const char *name, int ns) {
  return build([&] { Range range(name); layer(ns); });
}

// Does not wait, so what follows happens while the replays are queued or running.
static void replay(const char *name, cudaGraphExec_t exec, int times) {
  Range range(name);
  for (int i = 0; i < times; i++) CHECK(cudaGraphLaunch(exec, stream));
}

static void instances() {
  cudaGraph_t graph = build_layer();
  cudaGraphExec_t one = instantiate(graph), two = instantiate(graph);
  replay("plain", one, 3);
  replay("second instance", two, 4);
  on_threads(1, [&](int) { replay("other thread", one, 5); });
}

static void cloned() {
  cudaGraph_t original = build_layer(), copy;
  CHECK(cudaGraphClone(&copy, original));
  CHECK(cudaGraphDestroy(original));
  cudaGraphExec_t exec = instantiate(copy);
  CHECK(cudaGraphDestroy(copy));
  replay("clone", exec, 6);
}

static void updated() {
  cudaGraphExec_t exec = instantiate(build_layer("old", 200'000));
  cudaGraph_t next = build_layer("new", 1000);
  replay("before update", exec, 3);
  cudaGraphExecUpdateResultInfo result;
  CHECK(cudaGraphExecUpdate(exec, next, &result));
  CHECK(cudaGraphDestroy(next));
  replay("after update", exec, 5);
}

static void nested() {
  cudaGraph_t child = build_layer(), parent;
  cudaGraphNode_t node;
  CHECK(cudaGraphCreate(&parent, 0));
  CHECK(cudaGraphAddChildGraphNode(&node, parent, nullptr, 0, child));
  CHECK(cudaGraphDestroy(child));
  replay("child", instantiate(parent), 7);
}

// The driver reuses these graphs' addresses, while their records are still to come.
static void short_lived() {
  for (int i = 0; i < 200; i++) {
    cudaGraph_t graph = build_layer(i % 2 ? "odd" : "even", 20'000);
    cudaGraphExec_t exec = instantiate(graph);
    replay("short-lived", exec, 1);
    CHECK(cudaGraphExecDestroy(exec));
    CHECK(cudaGraphDestroy(graph));
  }
}

static cudaGraph_t explicit_nodes(const Buffers &b) {
  Range range("building");
  cudaGraph_t graph;
  cudaGraphNode_t copy, kernel, set;
  CHECK(cudaGraphCreate(&graph, 0));
  CHECK(cudaGraphAddMemcpyNode1D(&copy, graph, nullptr, 0, b.device, b.host, b.BYTES, cudaMemcpyHostToDevice));
  int ns = 1000;
  void *arguments[] = {&ns};
  cudaKernelNodeParams launch = {(void *)first, dim3(1), dim3(32), 0, arguments, nullptr};
  CHECK(cudaGraphAddKernelNode(&kernel, graph, &copy, 1, &launch));
  cudaMemsetParams fill = {};
  fill.dst = b.other;
  fill.elementSize = 1;
  fill.width = b.BYTES;
  fill.height = 1;
  CHECK(cudaGraphAddMemsetNode(&set, graph, &kernel, 1, &fill));
  return graph;
}

static cudaGraph_t transfers(const Buffers &b) {
  return build([&] {
    { Range range("upload"); CHECK(cudaMemcpyAsync(b.device, b.host, b.BYTES, cudaMemcpyHostToDevice, stream)); }
    first<<<1, 32, 0, stream>>>(1000);
    { Range range("clear"); CHECK(cudaMemsetAsync(b.other, 0, b.BYTES, stream)); }
  });
}

static cudaGraph_t forked() {
  cudaStream_t side = new_stream();
  return build([&] {
    follow(side, stream);
    { Range range("left"); first<<<1, 32, 0, stream>>>(1000); }
    { Range range("right"); second<<<1, 32, 0, side>>>(1000); }
    follow(stream, side);
  });
}

int main() {
  Buffers buffers;
  stream = new_stream();
  instances();
  cloned();
  updated();
  nested();
  short_lived();
  replay("explicit", instantiate(explicit_nodes(buffers)), 8);
  replay("transfers", instantiate(transfers(buffers)), 9);
  replay("forked", instantiate(forked()), 10);
  CHECK(cudaDeviceSynchronize());
}
