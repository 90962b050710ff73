// Uses neither CUDA nor NVTX. Prints how many threads and descriptors it has, and whether it has a CUPTI.
#include <dirent.h>
#include <link.h>

#include "program.h"

static int entries_in(const char *path) {
  struct dirent **entries;
  return scandir(path, &entries, NULL, NULL);
}

static int is_cupti(struct dl_phdr_info *library, size_t size, void *unused) {
  (void)size, (void)unused;
  return strstr(library->dlpi_name, "libcupti") != NULL;
}

int main(void) {
  printf("threads %d, descriptors %d, cupti %d\n", entries_in("/proc/self/task") - 2,
         entries_in("/proc/self/fd") - 2, dl_iterate_phdr(is_cupti, NULL));
}
