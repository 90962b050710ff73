// The GPU tests' reference workload, on the simulator. tests/integration/agent/operations.rs has
// its profile.
#include "program.h"

#define MICROSECONDS 1000

static const sim_route main_stream = {.stream = 13}, worker_stream = {.stream = 14};

static void spin(const char *name, uint64_t microseconds, sim_route route) {
  CHECK(SIM_SUBMIT(.name = name, .ns = microseconds * MICROSECONDS, .route = route) == 0);
}

static sim_graph *capture_layer(void) {
  sim_begin_capture(main_stream);
  RANGE("attention") spin("_Z14spin_attentionv", 50, main_stream);
  RANGE("mlp") REPEAT(2) spin("_Z8spin_mlpv", 30, main_stream);
  return sim_graph_instantiate(sim_end_capture(main_stream));
}

static void *worker(void *epoch) {
  RANGE("worker") REPEAT(50) spin("_Z10spin_shortv", 20, worker_stream);
  sim_synchronize_stream(worker_stream);
  nvtxRangeEnd(*(nvtxRangeId_t *)epoch);
  return NULL;
}

int main(void) {
  nvtxNameOsThreadA((uint32_t)gettid(), "main");
  nvtxDomainHandle_t io = nvtxDomainCreateA("io");
  nvtxStringHandle_t upload = nvtxDomainRegisterStringA(io, "upload");
  nvtxRangeId_t epoch = nvtxRangeStartA("epoch");
  sim_graph *layer = capture_layer();

  for (uint64_t step = 0; step < 100; step++) RANGE("step") {
    RANGE("forward") {
      nvtxDomainRangePushEx(io, REGISTERED(upload, .payloadType = NVTX_PAYLOAD_TYPE_UNSIGNED_INT64,
                                           .payload.ullValue = step));
      SIM_SUBMIT(.kind = SIM_COPY, .bytes = 1 << 20, .ns = 25 * MICROSECONDS, .route = main_stream);
      nvtxDomainRangePop(io);
      REPEAT(3) spin("_Z10spin_shortv", 20, main_stream);
    }
    RANGE("backward") spin("_Z9spin_longv", 200, main_stream);
    RANGE("replay") sim_graph_launch(layer, main_stream);
    SIM_SUBMIT(.kind = SIM_MEMSET, .bytes = 4096, .ns = MICROSECONDS, .route = main_stream);
    sim_synchronize_stream(main_stream);
  }
  nvtxMarkA("checkpoint");
  run_thread(worker, &epoch);
  spin("_Z9spin_longv", 200, main_stream);
  sim_synchronize();
  puts("done");
}
