// A profiler that is linked to CUPTI, as Kineto is.
#define CUPTI(function) function

#include "guest.h"
