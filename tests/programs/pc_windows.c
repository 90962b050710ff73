// Programs that outlast their first window of PC sampling. Each phase runs until the test answers.
#include "pc.h"

#include <stdatomic.h>
#include <stdbool.h>

static sim_module *module;

static bool is_answered(void) {
  if (poll(&(struct pollfd){STDIN_FILENO, POLLIN, 0}, 1, 0) <= 0) return false;
  for (char byte = 0; byte != '\n' && read(STDIN_FILENO, &byte, 1) == 1;) {}
  return true;
}

#define PHASE for (bool first = true; first || !is_answered(); first = false)

static void step(void) {
  gather(module, 0, 1, loading);
  REPEAT(200) sim_kernel("filler", 1);
  sim_synchronize();
}

static void compute(const char *name, sim_route route) {
  CHECK(SIM_SUBMIT(.name = name, .ns = UNIT_NS, .route = route, .module = module, .hotspots = computing) == 0);
}

static sim_graph *captured(const char *name, sim_route route) {
  sim_begin_capture(route);
  compute(name, route);
  return sim_end_capture(route);
}

static void steady(void) {
  module = load(0, code());
  PHASE step();
}

// Kernels that run once use up the ration for new sites, so the sampler would not trace this one.
static void late_kernel(void) {
  steady();
  char name[16];
  for (int i = 0; i < 2000; i++) sprintf(name, "once%d", i), kernel(name), usleep(100);
  compute("late", (sim_route){0});
  sim_graph_instantiate(captured("asks_for_a_window", (sim_route){0}));
  PHASE compute("late", (sim_route){0}), step();
}

static void late_graph(void) {
  steady();
  sim_graph *graphs[] = {captured("late", (sim_route){0}), captured("later", (sim_route){0})};
  for (size_t i = 0; i < LENGTH(graphs); i++) {
    sim_graph *executable = sim_graph_instantiate(graphs[i]);
    PHASE sim_graph_launch(executable, (sim_route){0}), sim_synchronize();
  }
}

static atomic_bool is_over;

static void *build_and_launch(void *stream) {
  sim_route route = {.stream = (uint32_t)(uintptr_t)stream};
  while (!is_over) {
    sim_graph *graph = captured("in_graph", route), *executable = sim_graph_instantiate(graph);
    REPEAT(3) sim_graph_launch(executable, route), compute("eager", route);
    sim_synchronize_stream(route);
    sim_graph_destroy(executable), sim_graph_destroy(graph);
  }
  return NULL;
}

static void threads(void) {
  pthread_t all[4];
  module = load(0, code());
  for (uintptr_t i = 0; i < LENGTH(all); i++) all[i] = start_thread(build_and_launch, (void *)(i + 1));
  PHASE usleep(1000);
  is_over = true;
  for (size_t i = 0; i < LENGTH(all); i++) pthread_join(all[i], NULL);
}

static void work_past_the_first_window(void) {
  module = load(0, code());
  REPEAT(3000) gather(module, 0, 1, loading), sim_synchronize_stream((sim_route){0});
}

static void persistent_kernel(void) {
  SIM_SUBMIT(.name = "persistent", .ns = SIM_FOREVER, .route.stream = 1);
  work_past_the_first_window();
}

static void long_capture(void) {
  kernel("first");
  sim_begin_capture((sim_route){.stream = 1});
  work_past_the_first_window();
  puts("captured"), fflush(stdout);
  sim_end_capture((sim_route){.stream = 1});
  PHASE step();
}

// $SIM_COUNTERS_ERROR begins as "00".
static void counters_come_and_go(void) {
  char *error = getenv("SIM_COUNTERS_ERROR");
  steady();
  memcpy(error, "26", 2);
  PHASE step();
  memcpy(error, "00", 2);
  PHASE step();
}

static void long_steps(void) {
  module = load(0, code());
  PHASE gather(module, 0, 1300, loading), sim_synchronize();
}

static void resets(void) {
  steady();
  sim_reset_device(0);
  steady();
}

SCENARIOS({"resets", resets}, {"long_steps", long_steps},
          {"steady", steady}, {"late_kernel", late_kernel}, {"late_graph", late_graph}, {"threads", threads},
          {"persistent_kernel", persistent_kernel}, {"long_capture", long_capture},
          {"counters_come_and_go", counters_come_and_go})
