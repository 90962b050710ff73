// What the test programs share.
#pragma once

#include <nvtx3/nvToolsExt.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "sim.h"

#define CHECK(condition)                                                      \
  do {                                                                        \
    if (!(condition)) {                                                       \
      fprintf(stderr, "%s:%d: failed: %s\n", __FILE__, __LINE__, #condition); \
      exit(70);                                                               \
    }                                                                         \
  } while (0)

#define LENGTH(array) (sizeof(array) / sizeof *(array))
#define REPEAT(times) for (long repeats_left = (times); repeats_left > 0; repeats_left--)

// Runs the statement that follows between `open` and `close`.
#define BETWEEN(open, close) for (int once = ((open), 1); once; (close), once = 0)
#define RANGE(name) BETWEEN(nvtxRangePushA(name), nvtxRangePop())
#define DOMAIN_RANGE(domain, name) \
  BETWEEN(nvtxDomainRangePushEx(domain, NAMED(name)), nvtxDomainRangePop(domain))

#define ATTRIBUTES(...) \
  (&(nvtxEventAttributes_t){.version = NVTX_VERSION, .size = NVTX_EVENT_ATTRIB_STRUCT_SIZE, __VA_ARGS__})
#define NAMED(name, ...) \
  ATTRIBUTES(.messageType = NVTX_MESSAGE_TYPE_ASCII, .message.ascii = (name), __VA_ARGS__)
#define REGISTERED(handle, ...) \
  ATTRIBUTES(.messageType = NVTX_MESSAGE_TYPE_REGISTERED, .message.registered = (handle), __VA_ARGS__)

// A kernel whose duration does not matter.
static inline void kernel(const char *name) { CHECK(sim_kernel(name, 1000) == 0); }

static inline pthread_t start_thread(void *(*body)(void *), void *argument) {
  pthread_t thread;
  CHECK(pthread_create(&thread, NULL, body, argument) == 0);
  return thread;
}

static inline void run_thread(void *(*body)(void *), void *argument) {
  CHECK(pthread_join(start_thread(body, argument), NULL) == 0);
}

typedef struct {
  const char *name;
  void (*run)(void);
} scenario;

// A main function that runs the scenario that its argument names.
#define SCENARIOS(...)                                            \
  int main(int argc, char **argv) {                               \
    static const scenario all[] = {__VA_ARGS__};                  \
    for (size_t i = 0; argc == 2 && i < LENGTH(all); i++)         \
      if (strcmp(argv[1], all[i].name) == 0) return all[i].run(), 0; \
    CHECK(!"the argument names a scenario");                      \
  }
