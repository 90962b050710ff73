// Starts the injected library as the driver would, on a machine that has no driver.
#include <dlfcn.h>

#include "program.h"

int main(void) {
  void *injected = dlopen(getenv("CUDA_INJECTION64_PATH"), RTLD_NOW);
  CHECK(injected != NULL);
  int (*initialize)(void) = dlsym(injected, "InitializeInjection");
  initialize();
  RANGE("range") puts("done");
}
