// What both simulated libraries need from the process: its clock, its settings, a way to stop it.
#pragma once

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#define EXPORT __attribute__((visibility("default")))
#define NS_PER_SECOND 1000000000ull

static inline uint64_t now_ns(void) {
  struct timespec now;
  clock_gettime(CLOCK_REALTIME, &now);
  return (uint64_t)now.tv_sec * NS_PER_SECOND + (uint64_t)now.tv_nsec;
}

static inline struct timespec as_timespec(uint64_t ns) {
  return (struct timespec){(time_t)(ns / NS_PER_SECOND), (long)(ns % NS_PER_SECOND)};
}

static inline uint64_t setting(const char *name, uint64_t fallback) {
  const char *value = getenv(name);
  return value ? strtoull(value, NULL, 0) : fallback;
}

// For misuse that real CUDA would answer with undefined behaviour.
static inline void require(int condition, const char *rule) {
  if (condition) return;
  fprintf(stderr, "sim: broken rule: %s\n", rule);
  abort();
}

static inline void *allocate(size_t bytes) {
  void *memory = calloc(1, bytes);
  require(memory != NULL, "memory is available");
  return memory;
}
