// Kernels with hot spots in the code at $CUBIN, which is kernels.ptx for sm_90.
#pragma once

#include "cubin.h"
#include "process.h"

// 2,000 samples at a period of 2^16.
#define UNIT_NS 1024000

static const sim_hotspot loading[] = {{0x50, "long_scoreboard", 90}, {0x80, "selected", 10}, {0}};
static const sim_hotspot computing[] = {{0x50, "math_pipe_throttle", 75}, {0x70, "selected", 25}, {0}};

static inline cubin code(void) { return read_cubin(getenv("CUBIN")); }

static inline sim_module *load(uint32_t device, cubin it) { return sim_module_load(device, it.image, it.bytes); }

static inline void gather(const sim_module *module, uint32_t device, int units, const sim_hotspot *where) {
  CHECK(SIM_SUBMIT(.name = "_Z6gatherPj", .ns = units * UNIT_NS, .route.device = device, .module = module,
                   .hotspots = where) == 0);
}
