// paced WORKLOAD SECONDS [SPEEDUP]: workloads that are hard to sample, at a steady pace. Each kernel
// always takes the same time. SPEEDUP shortens the pauses, and not the kernels.
#include <time.h>

#include "host.h"
#include "program.h"

#define US 1000ull
#define MS (1000 * US)

static double seconds, speedup = 1;

// Waits for the step's turn, unless the machine has made it late. False after the last step.
static int await_step(long step, uint64_t period_ns) {
  static _Thread_local uint64_t began;
  if (step == 0) began = now_ns();
  uint64_t offset = (uint64_t)((double)step * (double)period_ns / speedup);
  struct timespec due = as_timespec(began + offset);
  if (now_ns() < began + offset) clock_nanosleep(CLOCK_REALTIME, TIMER_ABSTIME, &due, NULL);
  return (double)offset < seconds * NS_PER_SECOND;
}
#define EVERY(period_ns) for (long step = 0; await_step(step, period_ns); step++)

static sim_graph *graph_of(long nodes, const char *name, uint64_t ns) {
  sim_graph *graph = sim_graph_create();
  REPEAT(nodes) sim_graph_add(graph, &(sim_work){.name = name, .ns = ns});
  return sim_graph_instantiate(graph);
}

static void bursts(void) {
  EVERY(50 * MS) {
    REPEAT(10) sim_kernel("tiny", 2 * US);
    REPEAT(100) sim_kernel("large", 183 * US);
    REPEAT(90) sim_kernel("small", 18 * US);
  }
}

static void graph_and_eager(void) {
  sim_graph *graph = graph_of(10, "node", 100 * US);
  EVERY(10 * MS) {
    RANGE("replay") sim_graph_launch(graph, (sim_route){0});
    RANGE("launch") sim_kernel("eager", MS);
  }
}

static void *quiet_thread(void *unused) {
  EVERY(20 * MS) SIM_SUBMIT(.name = "quiet", .ns = 500 * US, .route.stream = 1);
  return unused;
}

static void two_threads(void) {
  pthread_t quiet = start_thread(quiet_thread, NULL);
  EVERY(2 * MS) REPEAT(4) sim_kernel("busy", 100 * US);
  pthread_join(quiet, NULL);
}

static void rare(void) {
  EVERY(MS) {
    REPEAT(100) sim_kernel("common", 2 * US);
    if (step % 250 == 249) sim_kernel("rare", 50 * MS);
  }
}

// The period is two blocks of ids.
static void periodic(void) {
  EVERY(10 * MS) {
    REPEAT(512) sim_kernel("even", 4 * US);
    REPEAT(512) sim_kernel("odd", 5 * US);
  }
}

static void long_running(void) {
  EVERY(MS) {
    REPEAT(100) sim_kernel("short", 2 * US);
    if (step % 2000 == 700) SIM_SUBMIT(.name = "long", .ns = 1000 * MS, .route.stream = 1);
  }
}

// Bound by its launches. Prints whether any of them escaped $SIM_TRACED_LAUNCH_NS.
static void slowed(void) {
  uint64_t toll = setting("SIM_TRACED_LAUNCH_NS", 0), escaped = 0;
  for (long launch = 0; launch < seconds * 200000; launch++) {
    uint64_t began = now_ns();
    launch % 4 ? sim_kernel("usual", 100) : sim_kernel("fourth", 300);
    escaped += now_ns() - began < toll;
  }
  puts(escaped ? "paused" : "never paused");
}

// The GPU falls behind by up to 50,000 launches.
static void deep_queue(void) {
  EVERY(MS) {
    REPEAT(70) sim_kernel("usual", 5 * US);
    REPEAT(30) sim_kernel("slow", 30 * US);
    if (step % 500 == 499) sim_synchronize();
  }
}

static void long_graphs(void) {
  sim_graph *brief = graph_of(20, "brief", 2 * US), *lengthy = graph_of(500, "lengthy", 80 * US);
  EVERY(MS) {
    REPEAT(5) sim_graph_launch(brief, (sim_route){0});
    if (step % 250 == 100) sim_graph_launch(lengthy, (sim_route){.stream = 1});
  }
}

// Each thread keeps building, replaying and destroying graphs between its launches.
static void *one_of_many(void *argument) {
  uint32_t number = (uint32_t)(uintptr_t)argument;
  sim_route route = {.stream = number};
  char name[] = {'k', (char)('0' + number), 0};
  EVERY(2 * MS) {
    REPEAT(25) SIM_SUBMIT(.name = name, .ns = (4 + number) * US, .route = route);
    if (step % 10 != number) continue;
    sim_begin_capture(route);
    REPEAT(4) SIM_SUBMIT(.name = "captured", .ns = 5 * US, .route = route);
    sim_graph *graph = sim_end_capture(route), *executable = sim_graph_instantiate(graph);
    REPEAT(3) sim_graph_launch(executable, route);
    sim_synchronize_stream(route);
    sim_graph_destroy(executable);
    sim_graph_destroy(graph);
  }
  return NULL;
}

static void many_threads(void) {
  pthread_t threads[8];
  for (uintptr_t i = 0; i < LENGTH(threads); i++) threads[i] = start_thread(one_of_many, (void *)i);
  for (size_t i = 0; i < LENGTH(threads); i++) pthread_join(threads[i], NULL);
}

#define WORKLOAD(name) {#name, name}

int main(int argc, char **argv) {
  static const scenario all[] = {
      WORKLOAD(bursts),     WORKLOAD(graph_and_eager), WORKLOAD(two_threads),  WORKLOAD(rare),
      WORKLOAD(periodic),   WORKLOAD(long_running),    WORKLOAD(slowed),       WORKLOAD(deep_queue),
      WORKLOAD(long_graphs), WORKLOAD(many_threads),
  };
  CHECK(argc >= 3);
  seconds = atof(argv[2]);
  if (argc > 3) speedup = atof(argv[3]);
  sim_init();
  // Lets a test attach to a program that has been running in standby.
  if (getenv("PACED_WAITS")) {
    puts("waiting");
    fflush(stdout);
    while (getchar() != EOF) {
    }
  }
  for (size_t i = 0; i < LENGTH(all); i++)
    if (strcmp(argv[1], all[i].name) == 0) return all[i].run(), sim_synchronize(), 0;
  CHECK(!"the argument names a workload");
}
