// A simulated CUDA driver for test programs. Link with the libcuda.so.1 built from driver/.
// The first call initialises CUDA, as the runtime's does. docs/testing.md lists the SIM_* settings.
#pragma once

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

#define SIM_DEVICES 4
#define SIM_STREAMS 256
#define SIM_MULTIPROCESSORS 128
// A cycle is a nanosecond.
#define SIM_CLOCK_KHZ 1000000
// The duration of a kernel that never ends.
#define SIM_FOREVER UINT64_MAX

typedef enum { SIM_KERNEL, SIM_COPY, SIM_PEER_COPY, SIM_MEMSET, SIM_GRAPH, SIM_WAIT } sim_kind;
typedef enum { SIM_HOST_TO_DEVICE, SIM_DEVICE_TO_HOST, SIM_DEVICE_TO_DEVICE } sim_direction;

// A way into CUDA: a driver function, or a runtime function and the driver function inside it.
typedef struct {
  const char *name;
  sim_kind kind;
  // The first driver version that has it.
  int since;
  // 0 for a direct call of the driver.
  uint32_t runtime_id;
  const char *driver_name;
  uint32_t driver_id;
} sim_entry;

// Every entry point. The one after the last has a null name.
const sim_entry *sim_entries(void);
const sim_entry *sim_entry_named(const char *name);

// Where work goes and how it gets there. All zeros: the runtime's usual function, device 0, stream 0.
typedef struct {
  const sim_entry *entry;
  uint32_t device, stream;
} sim_route;

// Code that is loaded in a context. The image is copied, and the copy is wiped when it is unloaded.
typedef struct sim_module sim_module;
sim_module *sim_module_load(uint32_t device, const void *cubin, uint64_t bytes);
void sim_module_unload(sim_module *module);

// Where PC sampling finds a kernel's warps. The one after the last has a null reason.
typedef struct {
  uint64_t offset;
  // Such as "long_scoreboard".
  const char *reason;
  uint32_t percent;
} sim_hotspot;

typedef struct {
  sim_kind kind;
  // Kernels. It is copied.
  const char *name;
  uint64_t ns;
  sim_route route;
  // Kernels: the x dimensions, where 0 means one block of 32 threads.
  uint32_t grid, block;
  // Kernels: both may be null. They must outlive the launch, or the graph.
  const sim_module *module;
  const sim_hotspot *hotspots;
  // Copies and memsets.
  uint64_t bytes;
  sim_direction direction;
  uint32_t peer_device;
  uint32_t memset_value;
  // A CUresult other than 0 makes the call fail with it, and nothing runs.
  int fails_with;
  // A CUresult other than 0 makes the work fault on the GPU. It never ends, and the error is sticky.
  int faults_with;
} sim_work;

// Queues work, or adds it to the graph that its stream is capturing. Returns a CUresult.
int sim_submit(const sim_work *work);
#define SIM_SUBMIT(...) sim_submit(&(sim_work){__VA_ARGS__})
// A kernel through cudaLaunchKernel, on stream 0 of device 0.
int sim_kernel(const char *name, uint64_t ns);

void sim_init(void);
int sim_driver_version(void);
// Returns the CUstream. Streams work without this; their id in records is their number in the route.
void *sim_stream_create(sim_route route);
// The CUcontext.
void *sim_context_handle(uint32_t device);
void sim_synchronize_stream(sim_route route);
// Waits for every stream of every device.
void sim_synchronize(void);
// As cudaDeviceReset: destroys the device's context. Its next use creates another.
void sim_reset_device(uint32_t device);

typedef struct sim_graph sim_graph;

void sim_begin_capture(sim_route route);
sim_graph *sim_end_capture(sim_route route);
sim_graph *sim_graph_create(void);
void sim_graph_add(sim_graph *graph, const sim_work *work);
// The parent gets a copy of the child.
void sim_graph_add_child(sim_graph *parent, const sim_graph *child);
sim_graph *sim_graph_clone(const sim_graph *graph);
// Returns an executable graph, the only sort that can be launched or updated.
sim_graph *sim_graph_instantiate(const sim_graph *graph);
// The executable takes on the work of a graph of the same shape.
void sim_graph_update(sim_graph *executable, const sim_graph *graph);
int sim_graph_launch(sim_graph *executable, sim_route route);
void sim_graph_destroy(sim_graph *graph);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif
