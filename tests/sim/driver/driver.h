// What the files of the simulated driver share.
#pragma once

#include <cupti.h>
#include <stdatomic.h>

#include "../host.h"
#include "../tracer.h"

// cuda.h renames these to their newest versions, and older programs still call them.
#undef cuGraphExecUpdate
#undef cuMemcpyBatchAsync
#undef cuMemcpy3DBatchAsync

typedef struct {
  _Alignas(64) sim_stream_id id;
  _Atomic uint64_t busy_until;
  sim_graph *capture;
} stream_state;

// init.c
// False in a child that was forked after CUDA started, where every call fails.
bool cuda_is_usable(void);
sim_context *context_of(uint32_t device);

// calls.c
const sim_tracer *attached_tracer(void);
#define DRIVER_ENTRY(function) \
  (&(const sim_entry){#function, SIM_WAIT, 0, 0, #function, CUPTI_DRIVER_TRACE_CBID_##function})
void enter(sim_call *call, const sim_entry *entry, uint32_t device, const void *parameters);
int leave(sim_call *call);
void announce(uint32_t callback_id, sim_resource resource);

// entries.c
const sim_entry *entry_for(sim_route route, sim_kind kind);

// gpu.c
// What every launch fails with, once work has faulted.
extern _Atomic int sticky_error;
stream_state *stream_of(sim_route route);
int64_t next_grid_id(void);
// Gives the operation its times on the stream, no earlier than `ready`, and shows it to the tracer.
void execute(const sim_call *call, sim_route route, uint64_t ready, sim_operation *operation);

// graph.c
void append_node(sim_graph *graph, const sim_work *work);

// truth.c
// The work as the driver keeps it: under a name that lasts as long as the process.
sim_work retain_work(const sim_work *work);
void count_in_truth(const sim_work *retained);
