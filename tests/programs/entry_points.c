// One operation through each entry point that the driver has, under a range of the entry point's
// name. Prints the names.
#include "program.h"

int main(void) {
  sim_graph *graph = sim_graph_create();
  sim_graph_add(graph, &(sim_work){.name = "node", .ns = 1000});
  sim_graph *executable = sim_graph_instantiate(graph);

  for (const sim_entry *entry = sim_entries(); entry->name; entry++) {
    if (entry->kind == SIM_WAIT || entry->since > sim_driver_version()) continue;
    puts(entry->name);
    RANGE(entry->name) {
      sim_route route = {.entry = entry};
      if (entry->kind == SIM_GRAPH) sim_graph_launch(executable, route);
      else SIM_SUBMIT(.kind = entry->kind, .name = "eager", .ns = 1000, .bytes = 64, .route = route);
    }
  }
  sim_synchronize();
}
