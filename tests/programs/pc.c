// Programs that are sampled from start to end.
#include "pc.h"

#include <sys/stat.h>

static const sim_hotspot blocked[] = {{0x50, "barrier", 100}, {0}};

// One kernel behaves differently in two ranges, and another runs in a graph.
static void steps(void) {
  sim_module *module = load(0, code());
  sim_begin_capture((sim_route){0});
  RANGE("captured") SIM_SUBMIT(.name = "_Z8evaluatePd", .ns = 2 * UNIT_NS, .module = module, .hotspots = computing);
  sim_graph *graph = sim_graph_instantiate(sim_end_capture((sim_route){0}));
  REPEAT(10) {
    RANGE("forward") gather(module, 0, 1, loading);
    RANGE("backward") gather(module, 0, 3, blocked);
    RANGE("loss") sim_graph_launch(graph, (sim_route){0});
    SIM_SUBMIT(SIM_MEMSET, .ns = UNIT_NS, .bytes = 64);
    sim_synchronize();
  }
}

static void run_once(uint32_t device, cubin it) {
  sim_module *module = load(device, it);
  gather(module, device, 1, loading);
  sim_synchronize();
  sim_module_unload(module);
}

// Two builds that differ in a letter of a file's name, and a third that never runs.
static void unloads(void) {
  cubin builds[] = {code(), code(), code()};
  for (int i = 1; i < 3; i++) *(char *)memmem(builds[i].image, builds[i].bytes, "kernels.cu", 10) += (char)i;
  load(0, builds[2]);
  REPEAT(3) run_once(0, builds[0]), run_once(0, builds[1]);
}

static void resets(void) {
  REPEAT(5) {
    gather(load(0, code()), 0, 1, loading);
    sim_synchronize();
    sim_reset_device(0);
  }
}

static void devices(void) { run_once(0, code()), run_once(2, code()), run_once(2, code()); }

static void secretive(void) { umask(077), run_once(0, code()); }

// A context's buffers for samples take more than half a MiB.
static void churns(void) {
  sim_kernel("first", 1);
  long before = resident_kib();
  REPEAT(100) sim_synchronize(), sim_reset_device(0), sim_kernel("again", 1);
  CHECK(resident_kib() < before + (20 << 10));
}

// Larger than a frame, and than a writer's queue.
static void large(void) {
  cubin small = code(), padded = {calloc(20 << 20, 1), 20 << 20};
  memcpy(padded.image, small.image, small.bytes);
  run_once(0, padded);
}

// The child outlives the context, and must not keep the GPU from the next one.
static void forks(void) {
  int ends[2];
  run_once(0, code());
  CHECK(pipe(ends) == 0);
  pid_t child = fork();
  if (child == 0) close(ends[1]), exit((int)read(ends[0], ends, 1));
  sim_reset_device(0);
  run_once(0, code());
  close(ends[1]);
  expect_success(child);
}

static void *keep_launching(void *module) {
  for (;;) gather(module, 0, 1, loading), sim_synchronize();
  return NULL;
}

static void exits(void) {
  sim_module *module = load(0, code());
  REPEAT(3) start_thread(keep_launching, module);
  usleep(50000);
}

// Runs until the test closes standard input.
static void serves(void) {
  sim_module *module = load(0, code());
  meet_test("ready");
  do RANGE("serve") gather(module, 0, 8, loading), sim_synchronize();
  while (poll(&(struct pollfd){STDIN_FILENO, POLLIN, 0}, 1, 0) <= 0);
  sim_module_unload(module);
}

// Lasts for several sums of samples, and writes several times a size cap of 2 MiB.
static void rotates(void) {
  sim_module *module = load(0, code());
  REPEAT(300) {
    gather(module, 0, 1, loading);
    REPEAT(1500) sim_kernel("filler", 1);
    usleep(10000);
  }
}

SCENARIOS({"steps", steps}, {"unloads", unloads}, {"resets", resets}, {"devices", devices}, {"large", large},
          {"forks", forks}, {"exits", exits}, {"serves", serves}, {"rotates", rotates},
          {"secretive", secretive}, {"churns", churns})
