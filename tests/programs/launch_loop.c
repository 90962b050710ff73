// launch_loop COUNT [THREADS]: each thread launches COUNT kernels of eight sorts, on its own stream
// and under its own ranges, and waits for them after every 200.
#include "program.h"

#define MOST_THREADS 64

static long count;

static void *launch(void *argument) {
  uint32_t number = (uint32_t)(uintptr_t)argument;
  sim_route route = {.device = number % SIM_DEVICES, .stream = number};
  char name[32], sort[] = "kernel_a";
  snprintf(name, sizeof name, "thread %u", number);
  RANGE(name) for (long done = 0; done < count;) RANGE("batch") {
    do {
      sort[7] = (char)('a' + done % 8);
      SIM_SUBMIT(.name = sort, .ns = 700 + (uint64_t)done % 601, .route = route);
    } while (++done < count && done % 200 != 0);
    sim_synchronize_stream(route);
  }
  return NULL;
}

int main(int argc, char **argv) {
  CHECK(argc >= 2);
  count = atol(argv[1]);
  uintptr_t thread_count = argc > 2 ? strtoul(argv[2], NULL, 10) : 1;
  CHECK(thread_count <= MOST_THREADS);
  pthread_t threads[MOST_THREADS];
  for (uintptr_t i = 1; i < thread_count; i++) threads[i] = start_thread(launch, (void *)i);
  launch(NULL);
  for (uintptr_t i = 1; i < thread_count; i++) pthread_join(threads[i], NULL);
  puts("done");
}
