// Operations whose every field is known, and some that go wrong.
#include "program.h"

static void one_of_each(void) {
  SIM_SUBMIT(.name = "shaped", .ns = 1001, .grid = 640, .block = 256, .route = {.device = 1, .stream = 21});
  SIM_SUBMIT(.kind = SIM_COPY, .ns = 1002, .bytes = 5ull << 30, .direction = SIM_HOST_TO_DEVICE);
  SIM_SUBMIT(.kind = SIM_COPY, .ns = 1003, .bytes = 30, .direction = SIM_DEVICE_TO_HOST);
  SIM_SUBMIT(.kind = SIM_COPY, .ns = 1004, .bytes = 40, .direction = SIM_DEVICE_TO_DEVICE);
  SIM_SUBMIT(.kind = SIM_PEER_COPY, .ns = 1005, .bytes = 50, .route.device = 2, .peer_device = 3);
  SIM_SUBMIT(.kind = SIM_MEMSET, .ns = 1006, .bytes = 60, .memset_value = 0xAB);
  sim_synchronize();
}

static void failed_launch(void) {
  RANGE("refused") CHECK(SIM_SUBMIT(.name = "never", .fails_with = 701) == 701);
  RANGE("accepted") kernel("ran");
  sim_synchronize();
}

static void early_ranges(void) {
  RANGE("before CUDA") RANGE("also before") {
    sim_init();
    RANGE("after") kernel("first");
  }
  kernel("outside");
  sim_synchronize();
}

static void endless_kernel(void) {
  RANGE("finishes") REPEAT(10) kernel("short");
  sim_synchronize();
  RANGE("hangs") sim_kernel("endless", SIM_FOREVER);
}

static void device_reset(void) {
  RANGE("before") kernel("work");
  sim_synchronize();
  sim_reset_device(0);
  RANGE("after") kernel("work");
  sim_synchronize();
}

// Stays until its standard input closes.
static void then_idle(void) {
  RANGE("early") REPEAT(10) kernel("work");
  sim_synchronize();
  while (getchar() != EOF) {}
}

SCENARIOS({"one-of-each", one_of_each}, {"failed-launch", failed_launch},
          {"early-ranges", early_ranges}, {"endless-kernel", endless_kernel},
          {"device-reset", device_reset}, {"then-idle", then_idle})
