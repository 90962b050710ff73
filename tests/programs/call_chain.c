// Launches kernels from known call chains. Also built as a library, for call_chain.py.
#include "program.h"

#define FRAME __attribute__((noipa, optimize("no-optimize-sibling-calls")))

// Only the full symbol table names it.
FRAME static void attention(void) { kernel("gemm"); }

FRAME void encoder(void) { attention(); }

FRAME void decoder(void) { attention(); }

FRAME void call_back(void (*function)(void)) { function(); }

FRAME int main(void) {
  REPEAT(3) encoder();
  REPEAT(2) decoder();
  sim_synchronize();
  return 0;
}
