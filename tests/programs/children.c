// Starts CUDA in children of three sorts, and in itself.
#include "process.h"

static void work(const char *who) {
  RANGE(who) REPEAT(5) kernel("work");
  sim_synchronize();
}

int main(int argc, char **argv) {
  if (argc == 2) return work(argv[1]), 0;

  pid_t child = fork();
  if (child == 0) return work("forked before CUDA"), 0;
  expect_success(child);

  work("parent");
  if ((child = fork()) == 0) return execl(argv[0], argv[0], "executed", NULL);
  expect_success(child);

  // Like a data loader's worker: it may use NVTX, and cannot use CUDA.
  if ((child = fork()) == 0) {
    RANGE("forked after CUDA") CHECK(sim_kernel("refused", 1000) != 0);
    return 0;
  }
  expect_success(child);
  work("parent");
}
