// Subscribes to CUPTI before CUDA starts, and checks that it still gets its callbacks afterwards.
#include <cupti.h>

#include "program.h"

static int callbacks;

static void count(void *user, CUpti_CallbackDomain domain, CUpti_CallbackId id, const void *data) {
  (void)user, (void)domain, (void)id, (void)data;
  callbacks++;
}

int main(void) {
  CUpti_SubscriberHandle subscriber;
  CHECK(cuptiSubscribe(&subscriber, count, NULL) == CUPTI_SUCCESS);
  cuptiEnableCallback(1, subscriber, CUPTI_CB_DOMAIN_DRIVER_API, CUPTI_DRIVER_TRACE_CBID_cuLaunchKernel);
  RANGE("range") REPEAT(3) kernel("work");
  sim_synchronize();
  CHECK(callbacks == 6);
  puts("done");
}
