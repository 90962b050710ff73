// Graphs built in every way. Each kernel's name says where it was built.
#include "program.h"

static const sim_route stream = {0};

// A graph of one kernel, captured under `range`.
static sim_graph *capture_one(const char *range, const char *name) {
  sim_begin_capture(stream);
  RANGE(range) kernel(name);
  return sim_end_capture(stream);
}

static void replay(const char *range, sim_graph *executable) {
  RANGE(range) CHECK(sim_graph_launch(executable, stream) == 0);
}

static void capture(void) {
  sim_graph *graph = NULL;
  RANGE("setup") {
    sim_begin_capture(stream);
    kernel("bare");
    RANGE("layer") {
      RANGE("attention") kernel("nested");
      RANGE("upload") SIM_SUBMIT(.kind = SIM_COPY, .ns = 1000);
      RANGE("clear") SIM_SUBMIT(.kind = SIM_MEMSET, .ns = 1000);
      RANGE("share") SIM_SUBMIT(.kind = SIM_PEER_COPY, .ns = 1000, .peer_device = 1);
    }
    graph = sim_end_capture(stream);
  }
  sim_graph *executable = NULL;
  RANGE("instantiate") executable = sim_graph_instantiate(graph);
  RANGE("step") REPEAT(2) replay("first", executable);
  sim_graph_launch(executable, stream);
  sim_synchronize();
}

// A range that was open when the capture began is closed, and another opened in its place.
static void ranges_swapped_in_capture(void) {
  sim_graph *graph = NULL;
  RANGE("outer") {
    RANGE("begins") sim_begin_capture(stream);
    RANGE("layer") kernel("node");
    graph = sim_end_capture(stream);
  }
  replay("replay", sim_graph_instantiate(graph));
  sim_synchronize();
}

static void clones(void) {
  sim_graph *original = capture_one("captured", "node"), *copy = NULL;
  RANGE("cloning") copy = sim_graph_clone(original);
  sim_graph_destroy(original);
  sim_graph *second_copy = sim_graph_clone(copy);
  replay("copy", sim_graph_instantiate(copy));
  sim_graph_destroy(copy);
  replay("copy of copy", sim_graph_instantiate(second_copy));
  sim_synchronize();
}

static void children(void) {
  sim_graph *middle = sim_graph_create(), *parent = sim_graph_create();
  sim_graph_add_child(middle, capture_one("innermost", "grandchild"));
  sim_graph_add_child(parent, capture_one("left", "first child"));
  sim_graph_add(parent, &(sim_work){.name = "own", .ns = 1000});
  sim_graph_add_child(parent, middle);
  sim_graph_add_child(parent, capture_one("right", "last child"));
  replay("replay", sim_graph_instantiate(parent));
  sim_synchronize();
}

static void explicit_nodes(void) {
  sim_graph *graph = NULL;
  RANGE("setup") {
    graph = sim_graph_create();
    RANGE("layer") sim_graph_add(graph, &(sim_work){.name = "added", .ns = 1000});
  }
  replay("replay", sim_graph_instantiate(graph));
  sim_synchronize();
}

// The first replay's records are still with CUPTI when the update comes.
static void update(void) {
  sim_graph *executable = sim_graph_instantiate(capture_one("old", "node"));
  replay("before", executable);
  sim_graph *newer = capture_one("new", "node");
  sim_graph_update(executable, newer);
  sim_graph_destroy(newer);
  replay("after", executable);
  sim_synchronize();
}

// Each graph is gone before its records arrive, and the next one reuses its addresses.
static void short_lives(void) {
  for (int i = 0; i < 2000; i++) {
    const char *name = i % 2 ? "odd" : "even";
    sim_graph *graph = capture_one(name, name), *executable = sim_graph_instantiate(graph);
    sim_graph_destroy(graph);
    replay("replay", executable);
    sim_graph_destroy(executable);
  }
  sim_synchronize();
}

static void many_replays(void) {
  sim_begin_capture(stream);
  RANGE("compute") kernel("node");
  SIM_SUBMIT(.kind = SIM_COPY, .ns = 1000);
  SIM_SUBMIT(.kind = SIM_MEMSET, .ns = 1000);
  sim_graph *executable = sim_graph_instantiate(sim_end_capture(stream));
  REPEAT(5000) replay("replay", executable);
  sim_synchronize();
}

static void *capture_and_replay(void *argument) {
  const char *name = argument;
  sim_route own = {.stream = (uint32_t)name[0]};
  REPEAT(200) {
    sim_begin_capture(own);
    RANGE(name) REPEAT(3) SIM_SUBMIT(.name = name, .ns = 1000, .route = own);
    sim_graph *graph = sim_end_capture(own), *executable = sim_graph_instantiate(graph);
    RANGE("replay") sim_graph_launch(executable, own);
    sim_graph_destroy(graph);
    sim_graph_destroy(executable);
  }
  sim_synchronize_stream(own);
  return NULL;
}

static void threads(void) {
  char *names[] = {"p", "q", "r", "s", "t", "u"};
  pthread_t started[LENGTH(names)];
  for (size_t i = 0; i < LENGTH(names); i++) started[i] = start_thread(capture_and_replay, names[i]);
  for (size_t i = 0; i < LENGTH(names); i++) pthread_join(started[i], NULL);
}

// The replay is still running long after its graph is gone.
static void outlived(void) {
  sim_begin_capture((sim_route){0});
  RANGE("slow") sim_kernel("node", 9000000000);
  sim_graph *graph = sim_end_capture((sim_route){0}), *executable = sim_graph_instantiate(graph);
  sim_graph_launch(executable, (sim_route){0});
  sim_graph_destroy(executable);
  sim_graph_destroy(graph);
  sim_synchronize();
}

SCENARIOS({"outlived", outlived},
          {"capture", capture}, {"swapped", ranges_swapped_in_capture}, {"clones", clones},
          {"children", children}, {"explicit", explicit_nodes}, {"update", update},
          {"short-lives", short_lives}, {"many-replays", many_replays}, {"threads", threads})
