// One of everything that the probes tell apart.
#include "program.h"

int main(void) {
  sim_route route = {.device = 2, .stream = 7};
  sim_begin_capture(route);
  RANGE("layer") REPEAT(2) SIM_SUBMIT(.name = "node", .ns = 2000, .route = route);
  sim_graph *executable = sim_graph_instantiate(sim_end_capture(route));
  RANGE("step") {
    SIM_SUBMIT(.name = "eager", .ns = 1234, .route = route);
    SIM_SUBMIT(.name = "refused", .route = route, .fails_with = 1);
    DOMAIN_RANGE(nvtxDomainCreateA("io"), "upload") SIM_SUBMIT(SIM_COPY, .ns = 300, .route = route);
    SIM_SUBMIT(SIM_MEMSET, .ns = 400, .route = route);
    sim_graph_launch(executable, route);
  }
  sim_synchronize();
}
