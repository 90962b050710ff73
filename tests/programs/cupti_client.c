// A CUPTI client of its own, which shows how the simulated CUPTI behaves.
#include <cupti.h>

#include "program.h"

#define BUFFER_BYTES (64 << 10)
#define KERNELS CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL

static _Atomic int buffers, foreign_buffers, callbacks, records, without_times, too_long, shuffled;
static _Atomic uint32_t highest_id;

static void request(uint8_t **data, size_t *size, size_t *most_records) {
  *data = malloc(*size = BUFFER_BYTES);
  *most_records = 0;
  buffers++;
}

static void refuse(uint8_t **data, size_t *size, size_t *most_records) {
  *data = NULL;
  *size = *most_records = 0;
}

static void complete(CUcontext context, uint32_t stream, uint8_t *data, size_t size, size_t used) {
  (void)context, (void)stream, (void)size;
  for (CUpti_Activity *next = NULL; cuptiActivityGetNextRecord(data, used, &next) == CUPTI_SUCCESS;) {
    CHECK(next->kind == KERNELS);
    // Every later kernel record begins like this one.
    const CUpti_ActivityKernel8 *launch = (const CUpti_ActivityKernel8 *)next;
    records++;
    without_times += launch->start == 0 && launch->end == 0;
    too_long += launch->end - launch->start > 1000;
    if (launch->correlationId < highest_id) shuffled = 1;
    else highest_id = launch->correlationId;
  }
  free(data);
}

static void complete_elsewhere(CUcontext context, uint32_t stream, uint8_t *data, size_t size, size_t used) {
  (void)context, (void)stream, (void)data, (void)size, (void)used;
  foreign_buffers++;
}

static void count_callback(void *user, CUpti_CallbackDomain domain, CUpti_CallbackId id, const void *data) {
  (void)user, (void)domain, (void)id, (void)data;
  callbacks++;
}

static void trace_kernels(void) {
  CHECK(cuptiActivityRegisterCallbacks(request, complete) == CUPTI_SUCCESS);
  CHECK(cuptiActivityEnable(KERNELS) == CUPTI_SUCCESS);
}

static void collect(void) {
  sim_synchronize();
  CHECK(cuptiActivityFlushAll(0) == CUPTI_SUCCESS);
}

static sim_graph *kernel_and_copy(void) {
  sim_graph *graph = sim_graph_create();
  sim_graph_add(graph, &(sim_work){.name = "node", .ns = 1000});
  sim_graph_add(graph, &(sim_work){.kind = SIM_COPY, .ns = 1000});
  return sim_graph_instantiate(graph);
}

static void subscriptions(void) {
  CUpti_SubscriberHandle first, second;
  CHECK(cuptiSubscribe(&first, count_callback, NULL) == CUPTI_SUCCESS);
  int refusal = cuptiSubscribe(&second, count_callback, NULL);
  cuptiEnableCallback(1, first, CUPTI_CB_DOMAIN_DRIVER_API, CUPTI_DRIVER_TRACE_CBID_cuLaunchKernel);
  trace_kernels();
  kernel("watched");
  SIM_SUBMIT(.name = "unwatched", .route.entry = sim_entry_named("cuLaunchKernelEx"));
  SIM_SUBMIT(.kind = SIM_MEMSET);
  CHECK(cuptiUnsubscribe(first) == CUPTI_SUCCESS);
  kernel("unwatched");
  collect();
  printf("second subscriber %d, callbacks %d, records %d\n", refusal, callbacks, records);
}

static void flushes(void) {
  trace_kernels();
  kernel("finished");
  sim_synchronize();
  sim_kernel("endless", SIM_FOREVER);
  cuptiActivityFlushAll(0);
  int plain = records;
  cuptiActivityFlushAll(CUPTI_ACTIVITY_FLAG_FLUSH_FORCED);
  printf("plain %d, forced %d, without times %d\n", plain, records, without_times);
}

static void order(void) {
  trace_kernels();
  REPEAT(5000) kernel("one of many");
  collect();
  printf("records %d, shuffled %d\n", records, shuffled);
}

static void *launch_one(void *unused) { return kernel("on a thread"), unused; }

static void threads(void) {
  trace_kernels();
  launch_one(NULL);
  run_thread(launch_one, NULL);
  printf("buffers %d\n", buffers);
}

static void silence(void) {
  trace_kernels();
  sim_graph *graph = kernel_and_copy();
  REPEAT(3000) sim_graph_launch(graph, (sim_route){0});
  collect();
  printf("records %d of 3000\n", records);
}

static void pause_and_replay(void) {
  trace_kernels();
  sim_graph *graph = kernel_and_copy();
  sim_graph_launch(graph, (sim_route){0});
  cuptiActivityDisable(KERNELS);
  sim_graph_launch(graph, (sim_route){0});
  kernel("while paused");
  trace_kernels();
  kernel("resumed");
  collect();
  printf("overwritten %d, next id %u\n", too_long, highest_id);
}

static void takeover(void) {
  trace_kernels();
  kernel("before");
  cuptiActivityRegisterCallbacks(request, complete_elsewhere);
  collect();
  printf("first client %d, second client %d\n", records, foreign_buffers);
}

static void null_buffer(void) {
  trace_kernels();
  cuptiActivityRegisterCallbacks(refuse, complete);
  kernel("no room");
  size_t dropped;
  cuptiActivityGetNumDroppedRecords(NULL, 0, &dropped);
  printf("dropped %zu\n", dropped);
}

static void *disable(void *unused) { return cuptiActivityDisable(KERNELS), unused; }

static void background_disable(void) {
  trace_kernels();
  kernel("traced");
  run_thread(disable, NULL);
  puts("disabled");
}

SCENARIOS({"subscriptions", subscriptions}, {"flushes", flushes}, {"order", order},
          {"threads", threads}, {"silence", silence}, {"pause", pause_and_replay},
          {"takeover", takeover}, {"null-buffer", null_buffer},
          {"background-disable", background_disable})
