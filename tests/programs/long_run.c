// long_run EARLY TOTAL: runs TOTAL operations in steps whose names never repeat.
// Prints its resident KiB and its descriptors after EARLY operations, and again at the end.
#include "process.h"

#define EAGER 10
#define NODES 90
#define SETTLING_SECONDS 6

static const char *const layers[] = {"embed", "attention", "mlp"};

static sim_graph *capture(void) {
  sim_begin_capture((sim_route){0});
  for (int i = 2; i < NODES; i++) RANGE(layers[i % LENGTH(layers)]) kernel("node");
  SIM_SUBMIT(SIM_COPY, .ns = 500, .bytes = 4096);
  SIM_SUBMIT(SIM_MEMSET, .ns = 200, .bytes = 64);
  sim_graph *graph = sim_end_capture((sim_route){0}), *executable = sim_graph_instantiate(graph);
  sim_graph_destroy(graph);
  return executable;
}

static void run_steps(long from, long to, int measuring) {
  static sim_graph *executable;
  for (long step = from; step < to; step++) {
    if (step % 10000 == 0) {
      if (executable) sim_graph_destroy(executable);
      executable = capture();
    }
    char name[32];
    snprintf(name, sizeof name, "step %ld", step);
    RANGE(name) {
      for (int i = 0; i < EAGER; i++) RANGE(layers[i % LENGTH(layers)]) kernel("eager");
      RANGE("replay") sim_graph_launch(executable, (sim_route){0});
      sim_synchronize_stream((sim_route){0});
    }
  }
  // The backlog of the moment can be twice the rest, and would hide a leak or feign one.
  if (measuring) sleep(SETTLING_SECONDS);
  printf("%ld %d\n", resident_kib(), count_entries("/proc/self/fd"));
  fflush(stdout);
}

int main(int argc, char **argv) {
  CHECK(argc == 3);
  long early = atol(argv[1]) / (EAGER + NODES), total = atol(argv[2]) / (EAGER + NODES);
  run_steps(0, early, early > 0);
  run_steps(early, total, early > 0);
}
