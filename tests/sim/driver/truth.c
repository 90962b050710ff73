// What really ran. At exit, a line "count<TAB>total ns<TAB>name" for each name is appended to the
// file $SIM_TRUTH. Copies and memsets go by the names that nsys gives them.
#include <stddef.h>

#include "driver.h"

#define SLOTS (1u << 18)

typedef struct {
  _Atomic uint64_t count, total_ns;
  char name[];
} tally;

static tally *_Atomic tallies[SLOTS];

static const char *name_of(const sim_work *work) {
  static const char *const copies[] = {
      [SIM_HOST_TO_DEVICE] = "[CUDA memcpy Host-to-Device]",
      [SIM_DEVICE_TO_HOST] = "[CUDA memcpy Device-to-Host]",
      [SIM_DEVICE_TO_DEVICE] = "[CUDA memcpy Device-to-Device]",
  };
  switch (work->kind) {
    case SIM_COPY: return copies[work->direction];
    case SIM_PEER_COPY: return "[CUDA memcpy Peer-to-Peer]";
    case SIM_MEMSET: return "[CUDA memset]";
    default: return work->name;
  }
}

static tally *tally_named(const char *name) {
  uint32_t hash = 5381;
  for (const char *c = name; *c; c++) hash = hash * 33 + (unsigned char)*c;
  hash *= 2654435761u;
  for (uint32_t probe = 0;; probe++) {
    require(probe < SLOTS, "the names fit in the table");
    tally *_Atomic *slot = &tallies[(hash + probe) % SLOTS];
    tally *found = *slot;
    if (!found) {
      tally *fresh = allocate(sizeof *fresh + strlen(name) + 1);
      strcpy(fresh->name, name);
      if (atomic_compare_exchange_strong(slot, &found, fresh)) return fresh;
      free(fresh);
    }
    if (strcmp(found->name, name) == 0) return found;
  }
}

sim_work retain_work(const sim_work *work) {
  sim_work retained = *work;
  retained.name = tally_named(name_of(work))->name;
  if (retained.faults_with) retained.ns = SIM_FOREVER;
  if (!retained.grid) retained.grid = 1;
  if (!retained.block) retained.block = 32;
  return retained;
}

void count_in_truth(const sim_work *retained) {
  tally *counted = (tally *)(retained->name - offsetof(tally, name));
  counted->count++;
  if (retained->ns != SIM_FOREVER) counted->total_ns += retained->ns;
}

__attribute__((destructor)) static void write_truth(void) {
  const char *path = getenv("SIM_TRUTH");
  FILE *file = path && cuda_is_usable() ? fopen(path, "a") : NULL;
  if (!file) return;
  // Line by line, because several processes may share the file.
  setvbuf(file, NULL, _IOLBF, 0);
  for (uint32_t slot = 0; slot < SLOTS; slot++) {
    const tally *found = tallies[slot];
    if (found && found->count)
      fprintf(file, "%lu\t%lu\t%s\n", (uint64_t)found->count, (uint64_t)found->total_ns, found->name);
  }
  fclose(file);
}
