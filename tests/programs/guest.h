// Another profiler, which traces twice and prints what it saw. The file that includes this defines
// CUPTI(function), which finds a function.
#include <stdatomic.h>
#include <stdbool.h>

#include "cupti/state.h"
#include "process.h"

#define CALL(function, ...) CHECK(CUPTI(function)(__VA_ARGS__) == CUPTI_SUCCESS)
#define BUFFER_BYTES 8192
#define CLOCK_TOLERANCE_NS 1000000

enum { SUBSCRIBES = 1, OWN_CLOCK = 2, FINALIZES = 4 };

static const CUpti_ActivityKind kinds[] = {CUPTI_ACTIVITY_KIND_MEMCPY, CUPTI_ACTIVITY_KIND_MEMSET,
                                           CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL};
static atomic_int callbacks, other_callbacks, kernels, other_kernels, copies, other_records, mistimed, buffers_out;
static uint64_t (*clock_in_use)(void) = now_ns;
static uint64_t session_began;
static atomic_bool has_launched, visit_is_over;

static uint64_t own_clock(void) { return now_ns() - 1000000 * NS_PER_SECOND; }

static void on_callback(void *user_data, CUpti_CallbackDomain domain, CUpti_CallbackId id, const void *data) {
  CHECK(user_data == &callbacks && id && data);
  ++*(domain == CUPTI_CB_DOMAIN_RUNTIME_API ? &callbacks : &other_callbacks);
}

static void on_request(uint8_t **data, size_t *size, size_t *most_records) {
  *data = allocate(*size = BUFFER_BYTES);
  *most_records = 0;
  buffers_out++;
}

static void on_complete(CUcontext context, uint32_t stream, uint8_t *data, size_t size, size_t used) {
  (void)context, (void)stream;
  CHECK(size == BUFFER_BYTES);
  for (CUpti_Activity *next = NULL; CUPTI(cuptiActivityGetNextRecord)(data, used, &next) == CUPTI_SUCCESS;) {
    const kernel_record *kernel = (kernel_record *)next;
    if (next->kind != CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL) {
      ++*(next->kind == CUPTI_ACTIVITY_KIND_MEMCPY ? &copies : &other_records);
      continue;
    }
    ++*(strcmp(kernel->name, "watched") == 0 ? &kernels : &other_kernels);
    mistimed += kernel->start + CLOCK_TOLERANCE_NS < session_began ||
                kernel->end > clock_in_use() + CLOCK_TOLERANCE_NS;
  }
  // The launching thread then needs its next buffer before this one is back.
  if (has_launched) usleep(10000);
  free(data);
  buffers_out--;
}

static void session(int habits) {
  // Like Kineto, it never gives the subscription back.
  static CUpti_SubscriberHandle subscriber;
  if (habits & SUBSCRIBES) {
    if (!subscriber) CALL(cuptiSubscribe, &subscriber, on_callback, &callbacks);
    CALL(cuptiEnableDomain, 1, subscriber, CUPTI_CB_DOMAIN_RUNTIME_API);
  }
  if (habits & OWN_CLOCK) CALL(cuptiActivityRegisterTimestampCallback, clock_in_use = own_clock);
  CALL(cuptiActivityRegisterCallbacks, on_request, on_complete);
  for (size_t i = 0; i < LENGTH(kinds); i++) CALL(cuptiActivityEnable, kinds[i]);
  CALL(cuptiGetTimestamp, &session_began);

  RANGE("watched") REPEAT(100) kernel("watched"), SIM_SUBMIT(SIM_COPY, .ns = 500, .bytes = 64);
  sim_synchronize();

  for (size_t i = 0; i < LENGTH(kinds); i++) CALL(cuptiActivityDisable, kinds[i]);
  CALL(cuptiActivityFlushAll, CUPTI_ACTIVITY_FLAG_FLUSH_FORCED);
  if (habits & SUBSCRIBES) CALL(cuptiEnableDomain, 0, subscriber, CUPTI_CB_DOMAIN_RUNTIME_API);
  if (habits & FINALIZES) {
    CALL(cuptiFinalize);
    subscriber = NULL;
  }
}

static void visit_twice(int habits) {
  finish_kernels("before", 10);
  session(habits);
  finish_kernels("between", 20);
  session(habits);
  finish_kernels("after", 30);
  printf("%d kernels, %d copies, %d callbacks; others %d %d %d; mistimed %d; buffers out %d\n", kernels, copies,
         callbacks, other_kernels, other_records, other_callbacks, mistimed, buffers_out);
}

static void *launch_throughout(void *unused) {
  while (!visit_is_over) RANGE("beside") kernel("work"), has_launched = true;
  finish_kernels("afterwards", 5);
  return unused;
}

static void beside_a_launching_thread(void) {
  pthread_t other = start_thread(launch_throughout, NULL);
  while (!has_launched) usleep(1000);
  usleep(50000);
  session(0);
  // The agent takes tracing back once its worker has collected the guest's last buffer.
  meet_test("stopped");
  visit_is_over = true;
  pthread_join(other, NULL);
}

static void between_pc_windows(int habits) {
  while (poll(&(struct pollfd){STDIN_FILENO, POLLIN, 0}, 1, 1) <= 0) finish_kernels("before", 1);
  CHECK(getchar() == '\n');
  REPEAT(20) session(habits & ~FINALIZES), usleep(5000);
  session(habits);
  printf("%d kernels\n", kernels), fflush(stdout);
  launch_until_dismissed("after");
}

static void staying_among_windows(void) { between_pc_windows(SUBSCRIBES); }
static void finalizing_among_windows(void) { between_pc_windows(SUBSCRIBES | FINALIZES); }
static void silent(void) { visit_twice(0); }
static void subscribing(void) { visit_twice(SUBSCRIBES); }
static void with_own_clock(void) { visit_twice(SUBSCRIBES | OWN_CLOCK); }
static void finalizing(void) { visit_twice(SUBSCRIBES | OWN_CLOCK | FINALIZES); }

SCENARIOS({"silent", silent}, {"subscribing", subscribing}, {"own-clock", with_own_clock},
          {"finalizing", finalizing}, {"beside", beside_a_launching_thread},
          {"staying-among-windows", staying_among_windows}, {"finalizing-among-windows", finalizing_among_windows})
