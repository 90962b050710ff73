// Shows calls and resources to the simulated CUPTI, once it has attached.
#include "driver.h"

static const sim_tracer *_Atomic attached;

EXPORT sim_attach_function sim_attach;
void sim_attach(const sim_tracer *tracer) { attached = tracer; }

const sim_tracer *attached_tracer(void) { return cuda_is_usable() ? attached : NULL; }

void enter(sim_call *call, const sim_entry *entry, uint32_t device, const void *parameters) {
  call->entry = entry;
  call->context = context_of(device);
  call->parameters = parameters;
  const sim_tracer *tracer = attached_tracer();
  call->traced = tracer != NULL;
  if (tracer) tracer->enter(call);
}

int leave(sim_call *call) {
  if (call->traced) attached->leave(call);
  return call->result;
}

void announce(uint32_t callback_id, sim_resource resource) {
  const sim_tracer *tracer = attached_tracer();
  if (tracer) tracer->resource(callback_id, &resource);
}
