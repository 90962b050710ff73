// A library to preload. It prints its name, and passes puts on to the next that defines it.
#include <dlfcn.h>
#include <stdio.h>

int puts(const char *text) {
  int (*next)(const char *) = dlsym(RTLD_NEXT, "puts");
  printf("%s ", dlerror() ? "an error after success" : LIBRARY);
  // Old versions of glibc give no error for RTLD_NEXT themselves.
  if (dlsym(RTLD_NEXT, "cuptiNothing") || (!dlerror() && __GLIBC_PREREQ(2, 25))) printf("no error after failure ");
  return next(text);
}
