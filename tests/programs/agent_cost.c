// The loops of `cargo bench --bench agent`.
//   agent_cost LOOP        prints the best and the median batch, and the other threads' total, all in
//                          nanoseconds of CPU time for each repetition
//   agent_cost LOOP RATE   runs RATE operations a second, and prints the rate that it reached
#include "host.h"
#include "program.h"

#define BATCHES 1500
#define BATCH 1000
#define GRAPH_NODES 100
#define PACED_SECONDS 3

static const char *const names[] = {"attention", "mlp",       "layer_norm",    "aten::addmm",
                                    "forward",   "optimizer", "data_loading", "transformer_block"};
static nvtxDomainHandle_t domain;
static nvtxStringHandle_t handles[LENGTH(names)];

static void plain_ranges(void) {
  for (int i = 0; i < BATCH; i++) RANGE(names[i % LENGTH(names)]) {}
}

static void registered_ranges(void) {
  for (int i = 0; i < BATCH; i++) {
    nvtxDomainRangePushEx(domain, REGISTERED(handles[i % LENGTH(names)]));
    nvtxDomainRangePop(domain);
  }
}

static void launches(void) {
  for (int i = 0; i < BATCH; i++) kernel(names[i % LENGTH(names)]);
}

static void replays(void) {
  static sim_graph *executable;
  if (!executable) {
    sim_begin_capture((sim_route){0});
    for (int i = 0; i < GRAPH_NODES; i++) RANGE(names[i % LENGTH(names)]) kernel("node");
    executable = sim_graph_instantiate(sim_end_capture((sim_route){0}));
  }
  REPEAT(BATCH / GRAPH_NODES) sim_graph_launch(executable, (sim_route){0});
}

static double read_ns(clockid_t clock) {
  struct timespec now;
  clock_gettime(clock, &now);
  return (double)now.tv_sec * 1e9 + (double)now.tv_nsec;
}

static int ascending(const void *a, const void *b) {
  return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static void time_batches(void (*batch)(void)) {
  static double times[BATCHES];
  for (int i = 0; i < BATCHES; i++) {
    double began = read_ns(CLOCK_THREAD_CPUTIME_ID);
    batch();
    times[i] = (read_ns(CLOCK_THREAD_CPUTIME_ID) - began) / BATCH;
    // The worker must keep up, since an event that is dropped costs less.
    usleep(1000);
  }
  sleep(1);
  double others = read_ns(CLOCK_PROCESS_CPUTIME_ID) - read_ns(CLOCK_THREAD_CPUTIME_ID);
  qsort(times, BATCHES, sizeof *times, ascending);
  printf("%f %f %f\n", times[0], times[BATCHES / 2], others / BATCHES / BATCH);
}

static void pace(void (*batch)(void), uint64_t rate) {
  uint64_t began = now_ns(), done = 0;
  while (done < PACED_SECONDS * rate) {
    batch();
    struct timespec due = as_timespec(began + (done += BATCH) * NS_PER_SECOND / rate);
    clock_nanosleep(CLOCK_REALTIME, TIMER_ABSTIME, &due, NULL);
  }
  printf("%f\n", (double)done * 1e9 / (double)(now_ns() - began));
}

int main(int argc, char **argv) {
  static const scenario loops[] = {
      {"plain", plain_ranges}, {"registered", registered_ranges}, {"launches", launches}, {"replays", replays}};
  const scenario *loop = loops;
  while (argc >= 2 && strcmp(loop->name, argv[1]) != 0) CHECK(++loop < loops + LENGTH(loops));
  sim_init();
  domain = nvtxDomainCreateA("library");
  for (size_t i = 0; i < LENGTH(names); i++) handles[i] = nvtxDomainRegisterStringA(domain, names[i]);
  RANGE("step") RANGE("model") {
    if (argc == 3) pace(loop->run, strtoull(argv[2], NULL, 10));
    else time_batches(loop->run);
  }
}
