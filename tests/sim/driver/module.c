// Loading and unloading code.
#include "driver.h"

sim_module *sim_module_load(uint32_t device, const void *cubin, uint64_t bytes) {
  sim_module *module = allocate(sizeof *module);
  *module = (sim_module){context_of(device), memcpy(allocate(bytes), cubin, bytes), bytes, 0};
  announce(CUPTI_CBID_RESOURCE_MODULE_LOADED, (sim_resource){.context = module->context, .module = module});
  return module;
}

void sim_module_unload(sim_module *module) {
  announce(CUPTI_CBID_RESOURCE_MODULE_UNLOAD_STARTING,
           (sim_resource){.context = module->context, .module = module});
  explicit_bzero(module->cubin, module->bytes);
  free(module->cubin);
  free(module);
}
