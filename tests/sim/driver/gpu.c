// The GPU: each stream runs its work in order, and work ends when the wall clock says so.
#include <errno.h>

#include "driver.h"

_Atomic int sticky_error;

static stream_state streams[SIM_DEVICES][SIM_STREAMS];
static _Atomic int64_t grids_launched;
static bool virtual_time;

__attribute__((constructor)) static void power_on(void) {
  virtual_time = setting("SIM_VIRTUAL_TIME", 0);
  for (int device = 0; device < SIM_DEVICES; device++)
    for (sim_stream_id id = 0; id < SIM_STREAMS; id++) streams[device][id].id = id;
}

stream_state *stream_of(sim_route route) {
  require(route.device < SIM_DEVICES && route.stream < SIM_STREAMS, "the stream exists");
  return &streams[route.device][route.stream];
}

void *sim_stream_create(sim_route route) {
  sim_call call = {0};
  CUstream handle = (CUstream)stream_of(route);
  enter(&call, DRIVER_ENTRY(cuStreamCreate), route.device, &(cuStreamCreate_params){&handle, 0});
  announce(CUPTI_CBID_RESOURCE_STREAM_CREATED, (sim_resource){.context = call.context, .stream = handle});
  leave(&call);
  return handle;
}

int64_t next_grid_id(void) { return ++grids_launched; }

static uint64_t after(uint64_t start, uint64_t ns) {
  return ns > SIM_FOREVER - start ? SIM_FOREVER : start + ns;
}

static uint64_t reserve(stream_state *stream, uint64_t ready, uint64_t ns) {
  uint64_t busy_until = stream->busy_until, start;
  do start = busy_until > ready ? busy_until : ready;
  while (!atomic_compare_exchange_weak(&stream->busy_until, &busy_until, after(start, ns)));
  return start;
}

void execute(const sim_call *call, sim_route route, uint64_t ready, sim_operation *operation) {
  uint64_t ns = operation->work->ns;
  operation->context = call->context;
  operation->stream = route.stream;
  operation->start = virtual_time ? ready : reserve(stream_of(route), ready, ns);
  operation->end = after(operation->start, ns);
  operation->known_at = virtual_time && ns != SIM_FOREVER ? 0 : operation->end;
  if (operation->work->faults_with) sticky_error = operation->work->faults_with;
  count_in_truth(operation->work);
  if (call->traced) attached_tracer()->operation(call, operation);
}

static void wait_for(const stream_state *stream) {
  uint64_t idle_at = stream->busy_until;
  if (sticky_error || idle_at == 0 || idle_at <= now_ns()) return;
  struct timespec until = as_timespec(idle_at);
  while (clock_nanosleep(CLOCK_REALTIME, TIMER_ABSTIME, &until, NULL) == EINTR) {}
}

void sim_synchronize_stream(sim_route route) {
  sim_call call = {0};
  stream_state *stream = stream_of(route);
  enter(&call, entry_for(route, SIM_WAIT), route.device,
        &(cuStreamSynchronize_params){(CUstream)stream});
  wait_for(stream);
  leave(&call);
}

void sim_synchronize(void) {
  sim_call call = {0};
  enter(&call, DRIVER_ENTRY(cuCtxSynchronize), 0, NULL);
  for (int device = 0; device < SIM_DEVICES; device++)
    for (int stream = 0; stream < SIM_STREAMS; stream++) wait_for(&streams[device][stream]);
  leave(&call);
}
