// A profiler that opens CUPTI itself, as XLA and Proton do.
#include <dlfcn.h>

#define CUPTI(function) ((__typeof__(&function))dlsym(dlopen(getenv("WARPLIGHT_CUPTI"), RTLD_NOW), #function))

#include "guest.h"
