// The private link between the simulated driver and the simulated CUPTI. It holds none of CUPTI's
// structs, so that one driver serves every CUPTI version.
#pragma once

#include <stdbool.h>

#include "sim.h"

typedef struct {
  uint32_t id, device;
} sim_context;

struct sim_module {
  sim_context *context;
  char *cubin;
  uint64_t bytes;
  // The tracer's.
  uint64_t crc;
};

typedef struct sim_node {
  // The graph's id in the high half.
  uint64_t id;
  sim_work work;
  // The embedded graph, if the node's kind is SIM_GRAPH. Executables have none.
  sim_graph *child;
  int64_t grid_id;
  struct sim_node *next;
} sim_node;

struct sim_graph {
  uint32_t id, node_count;
  sim_node *first, *last;
  // Equal to `id` in an executable graph, else 0. Its address is the CUgraphExec.
  uint32_t executable_id;
  // An executable's empty companion, which the driver makes for its own use.
  sim_graph *internal;
};

static inline void *executable_handle(const sim_graph *graph) {
  return graph ? (void *)&graph->executable_id : NULL;
}

// A CUstream points to its id.
typedef uint32_t sim_stream_id;

// A call into CUDA that is under way.
typedef struct {
  const sim_entry *entry;
  // The driver function's arguments, in NVIDIA's struct for it.
  const void *parameters;
  const char *kernel_name;
  sim_context *context;
  int result;
  // The rest is the tracer's.
  bool traced;
  uint32_t correlation_id;
  uint64_t runtime_data, driver_data;
} sim_call;

// Work that has been given its time on the GPU, which may lie in the future.
typedef struct {
  const sim_work *work;
  const sim_context *context;
  uint32_t stream;
  uint64_t start, end;
  // When its times can be read: at `end`, or at once under SIM_VIRTUAL_TIME.
  uint64_t known_at;
  int64_t grid_id;
  uint32_t graph_id;
  uint64_t node_id;
} sim_operation;

typedef struct {
  sim_context *context;
  void *stream;
  const sim_graph *graph, *original_graph, *executable;
  const sim_node *node, *original_node;
  sim_module *module;
} sim_resource;

typedef struct {
  void (*enter)(sim_call *call);
  void (*leave)(sim_call *call);
  void (*resource)(uint32_t callback_id, const sim_resource *resource);
  void (*operation)(const sim_call *call, const sim_operation *operation);
  // After the operations of a graph launch.
  void (*replayed)(const sim_graph *executable, uint64_t end);
} sim_tracer;

typedef void sim_attach_function(const sim_tracer *tracer);
