// with_libraries [LIBRARY...]: loads the libraries, as an application might, and then uses CUDA.
#include <dlfcn.h>

#include "program.h"

int main(int argc, char **argv) {
  for (int i = 1; i < argc; i++) CHECK(dlopen(argv[i], RTLD_NOW) != NULL);
  RANGE("range") kernel("work");
  sim_synchronize();
  puts("done");
}
