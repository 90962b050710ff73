// Captures a graph, then replays it until its input closes. After each few replays it prints
// whether they were traced, which it knows because $SIM_TRACED_LAUNCH_NS slows each one.
#include <poll.h>

#include "host.h"
#include "program.h"

int main(void) {
  sim_route stream = {0};
  sim_begin_capture(stream);
  RANGE("captured") kernel("node");
  sim_graph *executable = sim_graph_instantiate(sim_end_capture(stream));
  setvbuf(stdout, NULL, _IOLBF, 0);
  do {
    int escaped = 0;
    REPEAT(3) {
      uint64_t began = now_ns();
      RANGE("replay") sim_graph_launch(executable, stream);
      escaped |= now_ns() - began < setting("SIM_TRACED_LAUNCH_NS", 0);
    }
    puts(escaped ? "untraced" : "traced");
  } while (poll(&(struct pollfd){.fd = STDIN_FILENO, .events = POLLIN}, 1, 10) == 0);
  sim_synchronize();
}
