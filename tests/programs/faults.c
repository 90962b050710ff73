// Faults in what the agent depends on. This program's own write and clock_gettime take the place of
// the C library's, so the agent needs no hook for testing.
#include <errno.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#include "process.h"

#define WORKER "warplight"
#define WRITER "warplight-write"
#define PROGRAM "faults"

// Each names the thread that suffers the fault.
static const char *_Atomic stalled, *_Atomic clockless;
static atomic_bool has_struck;

static bool strikes(const char *thread) {
  char name[16];
  if (!thread || prctl(PR_GET_NAME, name) != 0 || strcmp(name, thread) != 0) return false;
  return has_struck = true;
}

ssize_t write(int descriptor, const void *bytes, size_t count) {
  while (strikes(stalled)) usleep(1000);
  return syscall(SYS_write, descriptor, bytes, count);
}

// Rust's standard library panics if the monotonic clock fails.
int clock_gettime(clockid_t clock, struct timespec *time) {
  if (clock != CLOCK_MONOTONIC) return timespec_get(time, TIME_UTC) ? 0 : -1;
  while (strikes(stalled)) usleep(1000);
  if (strikes(clockless)) return errno = EINVAL, -1;
  return (int)syscall(SYS_clock_gettime, clock, time);
}

static void limit_files(rlim_t bytes) { CHECK(setrlimit(RLIMIT_FSIZE, &(struct rlimit){bytes, RLIM_INFINITY}) == 0); }

static void launch_until_struck(void) {
  while (!has_struck) finish_kernels("waiting", 1), usleep(10000);
}

// Slowly enough for CUPTI to deliver as it goes. Prints the KiB that the second half added.
static void flood(long kernels) {
  long halfway = 0;
  for (long done = 0; done < kernels; done += 2000) {
    if (done == kernels / 2) halfway = resident_kib();
    finish_kernels("flood", 2000);
    usleep(4000);
  }
  printf("%ld\n", resident_kib() - halfway);
}

static void with_full_disk(rlim_t room) {
  limit_files(room);
  REPEAT(100) finish_kernels("full", 100), usleep(15000);
  limit_files(RLIM_INFINITY);
  launch_until_dismissed("after");
}

static void disk_fills(void) { with_full_disk(5000); }
static void disk_starts_full(void) { with_full_disk(0); }

static void with_stalled(const char *thread, long kernels) {
  sim_init();
  stalled = thread;
  launch_until_struck();
  flood(kernels);
  stalled = NULL;
  launch_until_dismissed("after");
}

static void disk_stalls(void) { with_stalled(WRITER, 800000); }
static void worker_stalls(void) { with_stalled(WORKER, 600000); }

// Ends once the memory that the stall took has been given back.
static void after_a_burst(void) {
  finish_kernels("early", 10);
  long before = resident_kib();
  stalled = WORKER;
  launch_until_struck();
  flood(300000);
  long taken = resident_kib() - before;
  stalled = NULL;
  while (resident_kib() - before > taken / 3) usleep(100000);
}

static void disk_stalls_for_good(void) {
  sim_init();
  stalled = WRITER;
  launch_until_struck();
}

static void with_panic(const char *thread) {
  finish_kernels("early", 10);
  meet_test("ready");
  clockless = thread;
  launch_until_struck();
  flood(1000000);
}

static void worker_panics(void) { with_panic(WORKER); }
static void hook_panics(void) { with_panic(PROGRAM); }

SCENARIOS({"disk-fills", disk_fills}, {"disk-starts-full", disk_starts_full}, {"disk-stalls", disk_stalls},
          {"disk-stalls-for-good", disk_stalls_for_good}, {"worker-stalls", worker_stalls},
          {"burst", after_a_burst}, {"worker-panics", worker_panics}, {"hook-panics", hook_panics})
