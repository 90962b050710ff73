// Prints the architecture and the version of glibc that it runs on.
#include <gnu/libc-version.h>
#include <sys/utsname.h>

#include "program.h"

int main(void) {
  struct utsname system;
  CHECK(uname(&system) == 0);
  printf("%s %s\n", system.machine, gnu_get_libc_version());
}
