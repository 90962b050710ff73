// Which functions PC sampling can name. The driver keeps one address for each name.
#include "state.h"

#define SLOTS (1u << 12)

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct {
  const char *name;
  bool known;
} functions[SLOTS];

bool pc_use_function(const char *name, bool can) {
  pthread_mutex_lock(&lock);
  size_t slot = (uintptr_t)name / 16 % SLOTS;
  for (size_t tried = 0; functions[slot].name && functions[slot].name != name; slot = (slot + 1) % SLOTS)
    require(++tried < SLOTS, "the functions fit in the table");
  if (!functions[slot].name) functions[slot].name = name, functions[slot].known = can;
  bool known = functions[slot].known;
  pthread_mutex_unlock(&lock);
  return known;
}
