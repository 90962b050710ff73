// Which operations get records, and the faults that real CUPTI shows around turning them on and off.
#include <unistd.h>

#include "state.h"

_Atomic size_t dropped_records;
_Atomic bool times_in_host_memory;

static _Atomic bool enabled[CUPTI_ACTIVITY_KIND_COUNT];
static _Atomic bool deadlocked;
static _Atomic uint64_t operations_seen, untraced_graph_copies;

static _Atomic bool has_paused;
// The first pause silences, for good, each thread that is inside a traced launch.
static _Thread_local bool launched_before_first_pause, silenced;

bool tracing_kernels(void) { return enabled[CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL]; }

static bool is_enabled(CUpti_ActivityKind kind) {
  return enabled[kind] || (kind == CUPTI_ACTIVITY_KIND_MEMCPY2 && enabled[CUPTI_ACTIVITY_KIND_MEMCPY]);
}

static bool is_multiple(uint64_t number, uint64_t period) { return period && number % period == 0; }

_Noreturn void hang(void) {
  for (;;) pause();
}

void before_driver_work(const sim_call *call) {
  if (deadlocked) hang();
  launched_before_first_pause = !has_paused && tracing_kernels();
  if (!options.traced_launch_ns || !tracing_kernels() || call->entry->kind == SIM_WAIT) return;
  for (uint64_t until = now_ns() + options.traced_launch_ns; now_ns() < until;) {}
}

// A buffer in GPU memory is wiped for reuse while other streams already write to it.
static bool start_is_wiped(const sim_operation *operation, uint64_t number) {
  static _Atomic uint32_t first_stream;
  if (number == 1) first_stream = operation->stream;
  bool is_affected = CUPTI_API_VERSION >= VERSION_12_4 && CUPTI_API_VERSION < VERSION_13_0;
  return is_affected && !times_in_host_memory && is_multiple(number, options.reuse_every) &&
         operation->stream != first_stream;
}

void on_operation(const sim_call *call, const sim_operation *operation) {
  pc_on_operation(call, operation);
  CUpti_ActivityKind kind = kind_of(operation->work);
  silenced |= launched_before_first_pause && has_paused;
  if (silenced) return;
  if (!is_enabled(kind)) {
    // Such nodes use up the device's pool of records, which is then never recycled.
    if (operation->graph_id && tracing_kernels()) untraced_graph_copies++;
    return;
  }
  uint64_t number = ++operations_seen;
  if (untraced_graph_copies >= options.pool_records || number > options.silent_after) return;

  record fresh;
  describe_operation(&fresh, operation, call->correlation_id);
  if (start_is_wiped(operation, number)) record_times(&fresh)[0] -= NS_PER_SECOND;
  if (is_multiple(number, options.zero_time_every)) memset(record_times(&fresh), 0, 2 * sizeof(uint64_t));
  if (is_multiple(number, options.drop_every) || !store_record(&fresh, operation->known_at))
    dropped_records++;
}

typedef struct {
  uint32_t graph_id;
  uint64_t end;
} replay;

static void overwrite_times(buffer *held_buffer, const void *argument) {
  const replay *latest = argument;
  FOR_EACH_RECORD(held, held_buffer) {
    if (record_graph(held) == latest->graph_id) record_times(held)[1] = latest->end;
  }
}

// From 13.0, a replay during a pause writes into the graph's records that CUPTI still holds.
void on_replayed(const sim_graph *executable, uint64_t end) {
  if (CUPTI_API_VERSION >= VERSION_13_0 && !tracing_kernels())
    visit_held_buffers(overwrite_times, &(replay){executable->id, end});
}

void on_devices_ready(void) {
  for (uint32_t device = 0; enabled[CUPTI_ACTIVITY_KIND_DEVICE] && device < SIM_DEVICES; device++) {
    record fresh;
    describe_device(&fresh, device);
    store_record(&fresh, 0);
  }
}

void disable_all_kinds(void) {
  for (int kind = 0; kind < CUPTI_ACTIVITY_KIND_COUNT; kind++) enabled[kind] = false;
}

static CUptiResult set_enabled(CUpti_ActivityKind kind, bool on) {
  if (!attach_to_driver()) return CUPTI_ERROR_NOT_INITIALIZED;
  if (kind == CUPTI_ACTIVITY_KIND_INVALID || kind >= CUPTI_ACTIVITY_KIND_COUNT)
    return CUPTI_ERROR_INVALID_KIND;
  if (on && kind == CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL && !tracing_kernels() && pc_is_enabled())
    return CUPTI_ERROR_NOT_COMPATIBLE;
  enabled[kind] = on;
  return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityEnable(CUpti_ActivityKind kind) { return set_enabled(kind, true); }

CUptiResult cuptiActivityDisable(CUpti_ActivityKind kind) {
  // The only switch seen to be safe is on a launching thread, with no other inside the driver.
  bool risky = kind == CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL && tracing_kernels() &&
               operations_seen > 0 && (!thread_has_called_cuda || threads_in_driver > 0);
  if (CUPTI_API_VERSION < VERSION_13_0_UPDATE_1 && risky) {
    fputs("sim: deadlock in cuptiActivityDisable\n", stderr);
    deadlocked = true;
    hang();
  }
  if (kind == CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL && tracing_kernels()) has_paused = true;
  return set_enabled(kind, false);
}
