// Stands between a CUPTI client and CUPTI, and times the client's callbacks on kernel launches.
// Give it to the client as its CUPTI: every other function is found in the real one, which it links.
#define _GNU_SOURCE
#include <cupti.h>
#include <dlfcn.h>
#include <stdatomic.h>
#include <stdio.h>
#include <time.h>

#define MOST_THREADS 256
// A callback that takes longer was preempted, set up its thread, or waited for a switch of tracing.
#define LONGEST_NS 20000

static struct {
  _Alignas(128) long callbacks, ns, slow_ns;
} threads[MOST_THREADS];
static atomic_int thread_count;
static CUpti_CallbackFunc client;

static long now_ns(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec * 1000000000L + now.tv_nsec;
}

static void on_callback(void *user, CUpti_CallbackDomain domain, CUpti_CallbackId id, const void *data) {
  static _Thread_local int thread = -1;
  // The first reading warms the clock's code, and the next two show what a reading costs.
  now_ns();
  long before = now_ns(), start = now_ns();
  client(user, domain, id, data);
  long end = now_ns();
  if (domain != CUPTI_CB_DOMAIN_DRIVER_API || id != CUPTI_DRIVER_TRACE_CBID_cuLaunchKernel) return;
  if (thread < 0) thread = thread_count++ % MOST_THREADS;
  threads[thread].callbacks++;
  *(end - before > LONGEST_NS ? &threads[thread].slow_ns : &threads[thread].ns) += (end - start) - (start - before);
}

CUptiResult cuptiSubscribe(CUpti_SubscriberHandle *subscriber, CUpti_CallbackFunc callback, void *user) {
  __typeof__(&cuptiSubscribe) real = dlsym(RTLD_NEXT, "cuptiSubscribe");
  client = callback;
  return real ? real(subscriber, on_callback, user) : CUPTI_ERROR_NOT_INITIALIZED;
}

__attribute__((destructor)) static void print_totals(void) {
  long callbacks = 0, ns = 0, slow_ns = 0;
  for (int i = 0; i < MOST_THREADS; i++)
    callbacks += threads[i].callbacks, ns += threads[i].ns, slow_ns += threads[i].slow_ns;
  fprintf(stderr, "stopwatch: %ld callbacks in %ld ns, and %ld in slow ones\n", callbacks, ns, slow_ns);
}
