// Stands for NCCL, whose version it takes from the environment.
#include <stdlib.h>

int ncclGetVersion(int *version) {
  *version = atoi(getenv("SIM_NCCL_VERSION"));
  return 0;
}
