// Building, copying and destroying graphs, with resource callbacks in the order that real CUPTI
// 12.9 and 13.0 make them.
#include "driver.h"

#define EVENT(name, ...) \
  announce(CUPTI_CBID_RESOURCE_##name, (sim_resource){.context = context_of(0), __VA_ARGS__})

static _Atomic uint32_t graphs_created;

static sim_graph *create_graph(void) {
  sim_graph *graph = allocate(sizeof *graph);
  graph->id = ++graphs_created;
  EVENT(GRAPH_CREATED, .graph = graph);
  return graph;
}

static uint64_t next_node_id(sim_graph *graph) { return (uint64_t)graph->id << 32 | graph->node_count++; }

static void link_node(sim_graph *graph, sim_node *node) {
  node->next = NULL;
  *(graph->last ? &graph->last->next : &graph->first) = node;
  graph->last = node;
}

static sim_node *create_node(sim_graph *graph, const sim_work *work) {
  sim_node *node = allocate(sizeof *node);
  *node = (sim_node){.id = next_node_id(graph), .work = *work, .grid_id = next_grid_id()};
  link_node(graph, node);
  EVENT(GRAPHNODE_CREATED, .graph = graph, .node = node);
  return node;
}

static sim_graph *copy_graph(const sim_graph *original) {
  sim_graph *copy = create_graph();
  for (const sim_node *from = original->first; from; from = from->next) {
    sim_graph *child = from->child ? copy_graph(from->child) : NULL;
    sim_node *node = create_node(copy, &from->work);
    node->child = child;
    EVENT(GRAPHNODE_CLONED, .graph = copy, .original_graph = original, .node = node,
          .original_node = from);
  }
  return copy;
}

// Moves nodes into the executable in running order. Those of child graphs keep their handles and
// get new ids, and no callback says so.
static void flatten(sim_graph *executable, sim_graph *graph) {
  sim_node *node = graph->first;
  graph->first = graph->last = NULL;
  for (sim_node *next; node; node = next) {
    next = node->next;
    if (node->child) {
      flatten(executable, node->child);
      EVENT(GRAPHNODE_DESTROY_STARTING, .graph = graph, .node = node);
      EVENT(GRAPH_DESTROY_STARTING, .graph = node->child);
      free(node->child);
      free(node);
      continue;
    }
    if (graph != executable) node->id = next_node_id(executable);
    link_node(executable, node);
  }
}

// Returns the executable's first node after those that `source` stands for.
static sim_node *update_nodes(const sim_graph *executable, sim_node *node, const sim_graph *source) {
  for (const sim_node *from = source->first; from; from = from->next) {
    if (from->child) {
      node = update_nodes(executable, node, from->child);
      continue;
    }
    require(node && node->work.kind == from->work.kind, "an update keeps the graph's shape");
    bool changed = node->work.name != from->work.name || node->work.ns != from->work.ns;
    node->work = from->work;
    if (changed) {
      EVENT(GRAPH_NODE_UPDATED, .executable = executable, .node = from, .original_node = node);
      EVENT(GRAPH_NODE_SET_PARAMS, .executable = executable, .node = node);
    }
    node = node->next;
  }
  return node;
}

static void free_graph(sim_graph *graph) {
  EVENT(GRAPH_DESTROY_STARTING, .graph = graph);
  if (graph->internal) free_graph(graph->internal);
  for (sim_node *node = graph->first, *next; node; node = next) {
    next = node->next;
    EVENT(GRAPHNODE_DESTROY_STARTING, .graph = graph, .node = node);
    if (node->child) free_graph(node->child);
    free(node);
  }
  free(graph);
}

void append_node(sim_graph *graph, const sim_work *work) { create_node(graph, work); }

// Runs the statements as the body of a driver function, whose arguments are given in parentheses.
#define IN_CALL(function, arguments, ...)                     \
  do {                                                        \
    sim_call call = {0};                                      \
    function##_params parameters = {UNWRAP arguments};        \
    const sim_entry *entry = DRIVER_ENTRY(function);          \
    enter(&call, entry, 0, &parameters);                      \
    __VA_ARGS__;                                              \
    leave(&call);                                             \
  } while (0)
#define UNWRAP(...) __VA_ARGS__

void sim_begin_capture(sim_route route) {
  stream_state *stream = stream_of(route);
  require(!stream->capture, "a stream captures one graph at a time");
  IN_CALL(cuStreamBeginCapture_v2, (.hStream = (CUstream)stream), stream->capture = create_graph());
}

sim_graph *sim_end_capture(sim_route route) {
  stream_state *stream = stream_of(route);
  sim_graph *graph = stream->capture;
  require(graph != NULL, "a capture ends only after it began");
  IN_CALL(cuStreamEndCapture, ((CUstream)stream, (CUgraph *)&graph), stream->capture = NULL);
  return graph;
}

sim_graph *sim_graph_create(void) {
  sim_graph *graph = NULL;
  IN_CALL(cuGraphCreate, (.phGraph = (CUgraph *)&graph), graph = create_graph());
  return graph;
}

void sim_graph_add(sim_graph *graph, const sim_work *given) {
  sim_work work = retain_work(given);
  if (work.kind == SIM_KERNEL)
    IN_CALL(cuGraphAddKernelNode_v2, (.hGraph = (CUgraph)graph), create_node(graph, &work));
  else if (work.kind == SIM_MEMSET)
    IN_CALL(cuGraphAddMemsetNode, (.hGraph = (CUgraph)graph), create_node(graph, &work));
  else
    IN_CALL(cuGraphAddMemcpyNode, (.hGraph = (CUgraph)graph), create_node(graph, &work));
}

void sim_graph_add_child(sim_graph *parent, const sim_graph *child) {
  IN_CALL(cuGraphAddChildGraphNode, (.hGraph = (CUgraph)parent, .childGraph = (CUgraph)child), {
    sim_graph *copy = copy_graph(child);
    create_node(parent, &(sim_work){.kind = SIM_GRAPH})->child = copy;
  });
}

sim_graph *sim_graph_clone(const sim_graph *graph) {
  sim_graph *copy = NULL;
  IN_CALL(cuGraphClone, ((CUgraph *)&copy, (CUgraph)graph), {
    copy = copy_graph(graph);
    EVENT(GRAPH_CLONED, .graph = copy, .original_graph = graph);
  });
  return copy;
}

sim_graph *sim_graph_instantiate(const sim_graph *graph) {
  sim_graph *executable = NULL;
  CUgraphExec handle = NULL;
  IN_CALL(cuGraphInstantiateWithFlags, (&handle, (CUgraph)graph, 0), {
    executable = copy_graph(graph);
    executable->executable_id = executable->id;
    executable->internal = create_graph();
    EVENT(GRAPHEXEC_CREATE_STARTING, .graph = graph);
    flatten(executable, executable);
    handle = executable_handle(executable);
    EVENT(GRAPHEXEC_CREATED, .graph = graph, .executable = executable);
  });
  return executable;
}

void sim_graph_update(sim_graph *executable, const sim_graph *graph) {
  require(executable->executable_id, "only an executable graph is updated");
  CUgraphExec handle = executable_handle(executable);
  if (sim_driver_version() >= 12000)
    IN_CALL(cuGraphExecUpdate_v2, (handle, (CUgraph)graph, NULL),
            update_nodes(executable, executable->first, graph));
  else
    IN_CALL(cuGraphExecUpdate, (handle, (CUgraph)graph, NULL, NULL),
            update_nodes(executable, executable->first, graph));
}

void sim_graph_destroy(sim_graph *graph) {
  if (graph->executable_id)
    IN_CALL(cuGraphExecDestroy, (executable_handle(graph)), {
      EVENT(GRAPHEXEC_DESTROY_STARTING, .executable = graph);
      free_graph(graph);
    });
  else
    IN_CALL(cuGraphDestroy, ((CUgraph)graph), free_graph(graph));
}
