// late_nccl NCCL [LIBRARY...]: loads the libraries, uses CUDA, and only then loads and uses NCCL.
#include <dlfcn.h>

#include "program.h"

int main(int argc, char **argv) {
  for (int i = 2; i < argc; i++) CHECK(dlopen(argv[i], RTLD_NOW) != NULL);
  kernel("gemm");
  CHECK(argc > 1 && dlopen(argv[1], RTLD_NOW) != NULL);
  kernel("ncclDevKernel_AllReduce_Sum_f32_RING_LL");
  sim_synchronize();
}
