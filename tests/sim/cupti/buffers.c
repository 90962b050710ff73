// The client's buffers while CUPTI holds them. A record goes in at launch, on the launching thread.
#include <signal.h>

#include "state.h"

// Where records are being written: one for the process, or one for each thread.
typedef struct lane {
  pthread_mutex_t lock;
  buffer *open;
  bool owned;
  struct lane *next;
} lane;

_Atomic bool per_thread_buffers = CUPTI_API_VERSION >= VERSION_13_0;
_Atomic CUpti_BuffersCallbackRequestFunc request_buffer;

// Locks are taken in this order: lanes_lock, a lane's, full_lock.
static pthread_mutex_t lanes_lock = PTHREAD_MUTEX_INITIALIZER, full_lock = PTHREAD_MUTEX_INITIALIZER;
static lane shared_lane = {.lock = PTHREAD_MUTEX_INITIALIZER, .owned = true};
static buffer *full;
static pthread_key_t lane_key;

static void close_buffer(lane *from) {
  buffer *closed = from->open;
  if (!closed) return;
  from->open = NULL;
  closed->due_at = now_ns() + options.late_ns + random_below(options.late_ns + 1);
  pthread_mutex_lock(&full_lock);
  closed->next = full;
  full = closed;
  pthread_mutex_unlock(&full_lock);
  wake_delivery_thread();
}

static void release_lane(void *argument) {
  lane *own = argument;
  pthread_mutex_lock(&lanes_lock);
  close_buffer(own);
  own->owned = false;
  pthread_mutex_unlock(&lanes_lock);
}

__attribute__((constructor)) static void create_key(void) { pthread_key_create(&lane_key, release_lane); }

static lane *current_lane(void) {
  lane *own = per_thread_buffers ? pthread_getspecific(lane_key) : &shared_lane;
  if (own) return own;
  pthread_mutex_lock(&lanes_lock);
  for (own = &shared_lane; own && own->owned; own = own->next) {}
  if (!own) {
    own = allocate(sizeof *own);
    *own = (lane){.lock = PTHREAD_MUTEX_INITIALIZER, .next = shared_lane.next};
    shared_lane.next = own;
  }
  own->owned = true;
  pthread_mutex_unlock(&lanes_lock);
  pthread_setspecific(lane_key, own);
  return own;
}

static buffer *open_buffer(void) {
  CUpti_BuffersCallbackRequestFunc request = request_buffer;
  if (!request) return NULL;
  uint8_t *data = NULL;
  size_t size = 0, most_records = 0;
  flush_forbidden = true;
  request(&data, &size, &most_records);
  flush_forbidden = false;
  if (!data || size == 0) {
    if (CUPTI_API_VERSION < VERSION_12_9) raise(SIGSEGV);
    return NULL;
  }
  require((uintptr_t)data % 8 == 0 && size >= sizeof(record), "a buffer is aligned and holds a record");
  buffer *fresh = allocate(sizeof *fresh);
  *fresh = (buffer){.data = data, .size = size};
  return fresh;
}

bool store_record(const record *fresh, uint64_t known_at) {
  size_t size = record_size(fresh->any.kind);
  lane *into = current_lane();
  pthread_mutex_lock(&into->lock);
  if (into->open && into->open->size - into->open->used < size) close_buffer(into);
  if (!into->open) into->open = open_buffer();
  buffer *open = into->open;
  if (open) {
    memcpy(open->data + open->used, fresh, size);
    open->used += size;
    if (known_at > open->complete_at) open->complete_at = known_at;
  }
  pthread_mutex_unlock(&into->lock);
  return open != NULL;
}

// Calls `visit` with each place that holds a list of buffers, under that place's lock.
static void visit_lists(bool open_too, void (*visit)(buffer **, void *), void *argument) {
  if (open_too) {
    pthread_mutex_lock(&lanes_lock);
    for (lane *each = &shared_lane; each; each = each->next) {
      pthread_mutex_lock(&each->lock);
      visit(&each->open, argument);
      pthread_mutex_unlock(&each->lock);
    }
    pthread_mutex_unlock(&lanes_lock);
  }
  pthread_mutex_lock(&full_lock);
  visit(&full, argument);
  pthread_mutex_unlock(&full_lock);
}

typedef struct {
  bool (*wanted)(const buffer *, uint64_t);
  buffer *taken;
} harvest;

static void take_from(buffer **list, void *argument) {
  harvest *so_far = argument;
  uint64_t now = now_ns();
  for (buffer *each; (each = *list);) {
    if (!so_far->wanted(each, now)) {
      list = &each->next;
      continue;
    }
    *list = each->next;
    // At a random one of the first places, so that buffers come back out of order.
    buffer **place = &so_far->taken;
    while (*place && random_below(2)) place = &(*place)->next;
    each->next = *place;
    *place = each;
  }
}

buffer *take_buffers(bool open_too, bool (*wanted)(const buffer *, uint64_t now)) {
  harvest result = {wanted, NULL};
  visit_lists(open_too, take_from, &result);
  return result.taken;
}

typedef struct {
  void (*visit)(buffer *, const void *);
  const void *argument;
} visitor;

static void visit_each(buffer **list, void *argument) {
  const visitor *with = argument;
  for (buffer *each = *list; each; each = each->next) with->visit(each, with->argument);
}

void visit_held_buffers(void (*visit)(buffer *, const void *), const void *argument) {
  visit_lists(true, visit_each, &(visitor){visit, argument});
}
