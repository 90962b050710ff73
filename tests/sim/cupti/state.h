// What the files of the simulated CUPTI share. The headers on the include path decide its version.
#pragma once

// Declared first with default visibility, so that exactly CUPTI's own functions are exported.
#pragma GCC visibility push(default)
#include <cupti.h>
#include <cupti_pcsampling.h>
#include <cupti_profiler_target.h>
#pragma GCC visibility pop
#include <pthread.h>
#include <stdatomic.h>

#include "../host.h"
#include "../tracer.h"

#define VERSION_12_4 22
#define VERSION_12_9 27
#define VERSION_13_0 130000
#define VERSION_13_0_UPDATE_1 130001

// 12.0 and 12.1 have the API version of 11.8, so records go by the runtime's.
#if CUDA_VERSION >= 13050
typedef CUpti_ActivityKernel13 kernel_record;
typedef CUpti_ActivityMemcpy7 copy_record;
typedef CUpti_ActivityDevice6 device_record;
typedef CUpti_ActivityMemset5 memset_record;
typedef CUpti_ActivityMemcpyPtoP5 peer_copy_record;
#else
#if CUDA_VERSION >= 13000
typedef CUpti_ActivityKernel10 kernel_record;
#elif CUDA_VERSION >= 12000
typedef CUpti_ActivityKernel9 kernel_record;
#else
typedef CUpti_ActivityKernel8 kernel_record;
#endif
#if CUDA_VERSION >= 12090
typedef CUpti_ActivityMemcpy6 copy_record;
#else
typedef CUpti_ActivityMemcpy5 copy_record;
#endif
#if CUDA_VERSION >= 12040
typedef CUpti_ActivityDevice5 device_record;
#else
typedef CUpti_ActivityDevice4 device_record;
#endif
typedef CUpti_ActivityMemset4 memset_record;
typedef CUpti_ActivityMemcpyPtoP4 peer_copy_record;
#endif

typedef union {
  CUpti_Activity any;
  kernel_record kernel;
  copy_record copy;
  memset_record memset;
  peer_copy_record peer_copy;
  device_record device;
} record;

typedef struct buffer {
  uint8_t *data;
  size_t size, used;
  // When the times of all its records are known.
  uint64_t complete_at;
  // When CUPTI's own thread gets round to it.
  uint64_t due_at;
  struct buffer *next;
} buffer;

// attach.c
typedef struct {
  uint64_t seed, late_ns, traced_launch_ns, drop_every, zero_time_every, silent_after, pool_records;
  uint64_t reuse_every;
  bool refuses_pinning, null_pointers, forced_flush_hangs;
} settings;
extern settings options;
// Whether a driver is loaded. If so, its calls come to this library from now on.
bool attach_to_driver(void);

// callbacks.c
extern _Atomic uint32_t next_correlation_id;
extern _Atomic bool has_context;
// Threads that are past their entry callbacks and have not reached their exit callbacks.
extern _Atomic int threads_in_driver;
extern _Atomic int captures;
extern _Thread_local bool thread_has_called_cuda;
// Set during resource and buffer callbacks, from which a flush is forbidden.
extern _Thread_local bool flush_forbidden;
void on_enter(sim_call *call);
void on_leave(sim_call *call);
void on_resource(uint32_t callback_id, const sim_resource *resource);

// subscriber.c
bool callback_enabled(CUpti_CallbackDomain domain, uint32_t id);
void call_subscriber(CUpti_CallbackDomain domain, uint32_t id, const void *data);
void end_subscription(void);
size_t callback_count(CUpti_CallbackDomain domain);

// activity.c
extern _Atomic size_t dropped_records;
extern _Atomic bool times_in_host_memory;
void on_operation(const sim_call *call, const sim_operation *operation);
void on_replayed(const sim_graph *executable, uint64_t end);
void on_devices_ready(void);
bool tracing_kernels(void);
void disable_all_kinds(void);
_Noreturn void hang(void);
// Does not return if CUPTI has deadlocked.
void before_driver_work(const sim_call *call);

// pc_functions.c
// CUPTI learns of a function at its first use, if it `can` then, or never. Returns whether it has.
bool pc_use_function(const char *name, bool can);

// pc_sampling.c
bool pc_is_enabled(void);
void pc_before_callback(uint32_t callback_id, const sim_resource *resource);
void pc_after_callback(uint32_t callback_id, const sim_resource *resource);
void pc_on_operation(const sim_call *call, const sim_operation *operation);

// records.c
CUpti_ActivityKind kind_of(const sim_work *work);
void describe_operation(record *out, const sim_operation *operation, uint32_t correlation_id);
void describe_device(record *out, uint32_t device);
size_t record_size(CUpti_ActivityKind kind);
// Start and end, or null for a record without times.
uint64_t *record_times(record *held);
uint32_t record_graph(const record *held);
#define FOR_EACH_RECORD(held, in)                                             \
  for (record *held = (record *)(in)->data;                                   \
       (uint8_t *)held < (in)->data + (in)->used;                             \
       held = (record *)((uint8_t *)held + record_size(held->any.kind)))

// buffers.c
extern _Atomic bool per_thread_buffers;
extern _Atomic CUpti_BuffersCallbackRequestFunc request_buffer;
// Whether the client gave room for it.
bool store_record(const record *fresh, uint64_t known_at);
// Takes out the buffers for which `wanted` holds; those still being filled only if `open_too`.
buffer *take_buffers(bool open_too, bool (*wanted)(const buffer *, uint64_t now));
void visit_held_buffers(void (*visit)(buffer *, const void *), const void *argument);

// delivery.c
// The clock that a client wants its times by, or null.
extern uint64_t (*_Atomic client_clock)(void);
void forget_buffer_callbacks(void);
uint64_t random_below(uint64_t bound);
void wake_delivery_thread(void);
