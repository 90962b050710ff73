// Habits of a host that must not be punished: host_habits NAME.
#include <dlfcn.h>
#include <fcntl.h>
#include <unistd.h>

#include "program.h"

static void *work_a_little(void *unused) {
  RANGE("worker") usleep(200000);
  return unused;
}

static void leave_by_pthread_exit(void) {
  RANGE("main") start_thread(work_a_little, NULL);
  pthread_exit(NULL);
}

static void reuse_descriptor_2(void) {
  CHECK(close(STDERR_FILENO) == 0 && open("data", O_WRONLY | O_CREAT, 0600) == STDERR_FILENO);
  sim_kernel("kernel", 1000);
}

// A profiler that finds CUPTI's functions at start-up, and subscribes once CUDA runs.
static void look_up_early(void) {
  void *cupti = dlopen(getenv("WARPLIGHT_CUPTI"), RTLD_NOW), *subscriber;
  int (*subscribe)(void **, void *, void *) = dlsym(cupti, "cuptiSubscribe");
  sim_kernel("kernel", 1000);
  printf("%d\n", subscribe(&subscriber, (void *)getpid, NULL));
}

// Each start/end range multiplies the number of distinct owners.
static void many_spans(void) {
  char name[32];
  for (int request = 0; request < 250; request++) {
    snprintf(name, sizeof name, "request %d", request);
    nvtxRangeId_t span = nvtxRangeStartA(name);
    for (int layer = 0; layer < 96; layer++) {
      snprintf(name, sizeof name, "layer %d", layer);
      RANGE(name) for (char op[] = "a"; op[0] < 'm'; op[0]++) RANGE(op) sim_kernel("kernel", 100);
    }
    nvtxRangeEnd(span);
    usleep(4000);
  }
  sim_synchronize();
}

int main(int argc, char **argv) {
  CHECK(argc == 2);
  if (strcmp(argv[1], "pthread-exit") == 0) leave_by_pthread_exit();
  if (strcmp(argv[1], "descriptor-2") == 0) reuse_descriptor_2();
  if (strcmp(argv[1], "early-lookup") == 0) look_up_early();
  if (strcmp(argv[1], "many-spans") == 0) many_spans();
}
