// Kernels under NVTX ranges of several domains and sorts.
#include <nvtx3/nvToolsExtCuda.h>
#include <nvtx3/nvToolsExtCudaRt.h>

#include "program.h"

static void domains(void) {
  nvtxDomainHandle_t a = nvtxDomainCreateA("a"), b = nvtxDomainCreateA("b"), c = nvtxDomainCreateA("c");
  RANGE("step") DOMAIN_RANGE(a, "one") DOMAIN_RANGE(b, "two") DOMAIN_RANGE(c, "three") {
    nvtxDomainMarkEx(c, NAMED("mark"));
    nvtxDomainRangeEnd(c, nvtxDomainRangeStartEx(c, NAMED("span")));
    RANGE("inner") kernel("work");
  }
  kernel("outside");
  sim_synchronize();
}

static void crossed_domains(void) {
  nvtxDomainHandle_t a = nvtxDomainCreateA("a");
  CHECK(nvtxRangePushA("first") == 0);
  // A second library that asks for the same name means the same domain.
  CHECK(nvtxDomainRangePushEx(nvtxDomainCreateA("a"), NAMED("second")) >= 0);
  CHECK(nvtxRangePushW(L"層 \U0001F680") > 0);
  kernel("all open");
  nvtxDomainRangePop(a);
  kernel("middle closed");
  CHECK(nvtxRangePop() == 1);
  CHECK(nvtxRangePop() == 0);
  kernel("all closed");
  sim_synchronize();
}

static void *launch_and_end(void *span) {
  kernel("on another thread");
  nvtxRangeEnd(*(nvtxRangeId_t *)span);
  return NULL;
}

static void spans(void) {
  kernel("before");
  nvtxRangeId_t older = nvtxRangeStartA("older");
  RANGE("pushed") kernel("in one");
  nvtxRangeId_t newer = nvtxRangeStartA("newer");
  kernel("in both");
  run_thread(launch_and_end, &newer);
  kernel("back in one");
  nvtxRangeEnd(older);
  kernel("after");
  sim_synchronize();
}

static void resource_names(void) {
  sim_route route = {.device = 1, .stream = 9}, other = {.device = 1, .stream = 10};
  nvtxNameCuContextA(sim_context_handle(1), "context");
  nvtxNameCuDeviceA(1, "driver device");
  nvtxNameCudaDeviceW(2, L"runtime device");
  nvtxNameCuStreamW(sim_stream_create(route), L"driver stream");
  nvtxNameCudaStreamA(sim_stream_create(other), "runtime stream");
  nvtxDomainResourceCreate(nvtxDomainCreateA("locks"),
                           &(nvtxResourceAttributes_t){
                               .version = NVTX_VERSION,
                               .size = NVTX_RESOURCE_ATTRIB_STRUCT_SIZE,
                               .identifierType = NVTX_RESOURCE_TYPE_GENERIC_HANDLE,
                               .identifier.ullValue = 77,
                               .messageType = NVTX_MESSAGE_TYPE_ASCII,
                               .message.ascii = "queue lock",
                           });
  SIM_SUBMIT(.name = "work", .ns = 1000, .route = route);
  sim_synchronize();
}

// The program reuses one buffer for its names.
static void changing_names(void) {
  char name[64];
  for (int step = 0; step < 20000; step++) {
    snprintf(name, sizeof name, "step %d", step);
    RANGE(name) {
      snprintf(name, sizeof name, "layer %d", step % 96);
      RANGE(name) kernel("work");
    }
    if (step % 100 == 0) sim_synchronize(), usleep(1000);
  }
  sim_synchronize();
}

SCENARIOS({"domains", domains}, {"crossed-domains", crossed_domains}, {"spans", spans},
          {"resource-names", resource_names}, {"changing-names", changing_names})
