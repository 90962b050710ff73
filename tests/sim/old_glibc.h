// What the tests' C uses and glibc 2.17 lacks. Every file built for that glibc includes this first.
#pragma once

#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

static inline pid_t gettid(void) { return (pid_t)syscall(SYS_gettid); }

static inline void explicit_bzero(void *bytes, size_t count) {
  memset(bytes, 0, count);
  __asm__ volatile("" : : "r"(bytes) : "memory");
}
