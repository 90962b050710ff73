// A library to preload. It prints its name, and passes puts on to the next that defines it.
#include <dlfcn.h>
#include <stdio.h>

int puts(const char *text) {
  int (*next)(const char *) = dlsym(RTLD_NEXT, "puts");
  printf("%s ", dlerror() ? "an error after success" : LIBRARY);
  if (dlsym(RTLD_NEXT, "cuptiNothing") || !dlerror()) printf("no error after failure ");
  return next(text);
}
