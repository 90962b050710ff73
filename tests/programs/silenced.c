// Launches until it is dismissed. With "behind-our-back" it first turns kernel tracing off by a way
// that the agent does not stand in for.
#include <cupti.h>
#include <dlfcn.h>

#include "process.h"

static void launch(void) {
  do finish_kernels("step", 100);
  while (poll(&(struct pollfd){STDIN_FILENO, POLLIN, 0}, 1, 10) <= 0);
}

static void behind_our_back(void) {
  finish_kernels("early", 10);
  void *(*libc_dlsym)(void *, const char *) = dlvsym(RTLD_DEFAULT, "dlsym", "GLIBC_2.2.5");
  void *cupti = dlopen(getenv("WARPLIGHT_CUPTI"), RTLD_NOW);
  __typeof__(&cuptiActivityDisable) disable = libc_dlsym(cupti, "cuptiActivityDisable");
  CHECK(disable(CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL) == CUPTI_SUCCESS);
  launch();
}

SCENARIOS({"launch", launch}, {"behind-our-back", behind_our_back})
