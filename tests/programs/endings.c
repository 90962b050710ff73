// Finishes ten kernels, meets the test, finishes five more, and ends in the way that is named.
#include <signal.h>
#include <sys/resource.h>

#include "process.h"

#define STATUS 7
#define ILLEGAL_ADDRESS 700

static void work(void) {
  setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
  finish_kernels("early", 10);
  meet_test("ready");
  finish_kernels("late", 5);
}

static void by_exit(void) { work(), exit(STATUS); }
static void by_immediate_exit(void) { work(), _exit(STATUS); }
static void by_exec(void) { work(), execl("/bin/sh", "sh", "-c", "exit 7", NULL); }
static void by_sigterm(void) { work(), kill(getpid(), SIGTERM), pause(); }
static void by_sigkill(void) { work(), kill(getpid(), SIGKILL); }
static void by_abort(void) { work(), abort(); }

static void by_segfault(void) {
  static int *volatile nowhere;
  work();
  *nowhere = 1;
}

static void after_sticky_error(void) {
  work();
  RANGE("faulting") SIM_SUBMIT(.name = "bad_access", .faults_with = ILLEGAL_ADDRESS);
  sim_synchronize();
  RANGE("refused") CHECK(sim_kernel("work", 1000) == ILLEGAL_ADDRESS);
  exit(STATUS);
}

static void after_reset(void) { work(), sim_reset_device(0), exit(STATUS); }

static void *launch_for_ever(void *stream) {
  sim_route route = {.stream = (uint32_t)(uintptr_t)stream};
  for (;;) {
    RANGE("background") REPEAT(20) SIM_SUBMIT(.name = "work", .ns = 5000, .route = route);
    sim_synchronize_stream(route);
  }
  return NULL;
}

static void while_threads_launch(void) {
  work();
  for (uintptr_t stream = 1; stream <= 4; stream++) start_thread(launch_for_ever, (void *)stream);
  usleep(20000);
  exit(STATUS);
}

static void *exit_here(void *unused) { return exit(STATUS), unused; }
static void from_another_thread(void) { work(), run_thread(exit_here, NULL); }

static void at_once(void) { kernel("work"), _exit(STATUS); }

static void hang(void) {
  finish_kernels("early", 10);
  meet_test("ready");
  RANGE("step") {
    RANGE("stuck") sim_kernel("endless", SIM_FOREVER);
    RANGE("queued") REPEAT(3) kernel("work");
    sim_synchronize();
  }
}

static void beside_an_endless_kernel(void) {
  RANGE("stuck") SIM_SUBMIT(.name = "endless", .ns = SIM_FOREVER, .route.stream = 1);
  RANGE("beside") REPEAT(10) kernel("work");
  meet_test("ready");
}

// About 20,000 kernels a second, until it is killed.
static void steadily(void) {
  finish_kernels("step", 1);
  puts("ready");
  fflush(stdout);
  for (;;) finish_kernels("step", 100), usleep(5000);
}

SCENARIOS({"exit", by_exit}, {"_exit", by_immediate_exit}, {"exec", by_exec}, {"sigterm", by_sigterm},
          {"sigkill", by_sigkill}, {"abort", by_abort}, {"segfault", by_segfault},
          {"sticky-error", after_sticky_error}, {"reset", after_reset},
          {"threads-launch", while_threads_launch}, {"other-thread", from_another_thread},
          {"at-once", at_once}, {"hang", hang}, {"endless-kernel", beside_an_endless_kernel},
          {"steadily", steadily})
