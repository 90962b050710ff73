// Handing buffers back: late and shuffled from CUPTI's own thread, or at once on a flush.
#include <semaphore.h>
#include <signal.h>
#include <unistd.h>

#include "state.h"

#define SHUFFLE_REACH 8
#define CLOCK_READING_NS 10000
#define POLL_NS 2000000

uint64_t (*_Atomic client_clock)(void);

static _Atomic CUpti_BuffersCallbackCompleteFunc complete_buffer;
static _Atomic pid_t registered_in;
// Held from taking buffers to handing them over, so that a flush waits for deliveries under way.
static pthread_mutex_t delivering = PTHREAD_MUTEX_INITIALIZER;
static sem_t buffer_filled;
static _Thread_local bool some_are_waiting;

// splitmix64.
uint64_t random_below(uint64_t bound) {
  static _Thread_local uint64_t draws;
  uint64_t bits = options.seed + ++draws * 0x9E3779B97F4A7C15;
  bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9;
  bits = (bits ^ bits >> 27) * 0x94D049BB133111EB;
  return (bits ^ bits >> 31) % bound;
}

static void shuffle(buffer *done) {
  record *recent[SHUFFLE_REACH] = {0}, spare;
  size_t index = 0;
  FOR_EACH_RECORD(held, done) {
    record *other = recent[random_below(SHUFFLE_REACH)];
    if (other && other->any.kind == held->any.kind) {
      size_t size = record_size(held->any.kind);
      memcpy(&spare, held, size);
      memcpy(held, other, size);
      memcpy(other, &spare, size);
    }
    recent[index++ % SHUFFLE_REACH] = held;
  }
}

static void zero_unfinished(buffer *done) {
  uint64_t now = now_ns();
  if (done->complete_at <= now) return;
  FOR_EACH_RECORD(held, done) {
    uint64_t *times = record_times(held);
    if (times && times[1] > now) times[0] = times[1] = 0;
  }
}

// The client's clock is taken to run at the rate of ours.
static void convert_times(buffer *done) {
  uint64_t (*clock)(void) = client_clock;
  if (!clock) return;
  uint64_t before, offset;
  do before = now_ns(), offset = clock() - before;
  while (now_ns() - before > CLOCK_READING_NS);
  FOR_EACH_RECORD(held, done) {
    uint64_t *times = record_times(held);
    if (times && times[0]) times[0] += offset, times[1] += offset;
  }
}

static void deliver(bool open_too, bool (*wanted)(const buffer *, uint64_t)) {
  pthread_mutex_lock(&delivering);
  flush_forbidden = true;
  for (buffer *done = take_buffers(open_too, wanted), *next; done; done = next) {
    next = done->next;
    zero_unfinished(done);
    convert_times(done);
    shuffle(done);
    complete_buffer(NULL, 0, done->data, done->size, done->used);
    free(done);
  }
  flush_forbidden = false;
  pthread_mutex_unlock(&delivering);
}

static bool is_complete(const buffer *held, uint64_t now) { return held->complete_at <= now; }

static bool is_held(const buffer *held, uint64_t now) {
  (void)held, (void)now;
  return true;
}

static bool is_due(const buffer *held, uint64_t now) {
  bool due = is_complete(held, now) && held->due_at <= now;
  some_are_waiting |= !due;
  return due;
}

static void *deliver_full_buffers(void *unused) {
  for (;;) {
    if (some_are_waiting)
      nanosleep(&(struct timespec){0, POLL_NS}, NULL);
    else
      sem_wait(&buffer_filled);
    some_are_waiting = false;
    deliver(false, is_due);
  }
  return unused;
}

static void start_delivery_thread(void) {
  sigset_t all, before;
  pthread_t thread;
  sem_init(&buffer_filled, 0, 0);
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before);
  require(pthread_create(&thread, NULL, deliver_full_buffers, NULL) == 0, "a thread can be started");
  pthread_sigmask(SIG_SETMASK, &before, NULL);
  pthread_setname_np(thread, "sim-cupti");
  pthread_detach(thread);
}

void wake_delivery_thread(void) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, start_delivery_thread);
  sem_post(&buffer_filled);
}

// Anyone may call this, subscriber or not. The latest caller gets every buffer, its own or not.
CUptiResult cuptiActivityRegisterCallbacks(CUpti_BuffersCallbackRequestFunc request,
                                           CUpti_BuffersCallbackCompleteFunc complete) {
  if (!request || !complete) return CUPTI_ERROR_INVALID_PARAMETER;
  if (!attach_to_driver()) return CUPTI_ERROR_NOT_INITIALIZED;
  complete_buffer = complete;
  request_buffer = request;
  registered_in = getpid();
  return CUPTI_SUCCESS;
}

void forget_buffer_callbacks(void) {
  request_buffer = NULL;
  complete_buffer = NULL;
}

CUptiResult cuptiActivityFlushAll(uint32_t flags) {
  if (!complete_buffer) return CUPTI_ERROR_INVALID_OPERATION;
  require(!flush_forbidden, "nobody flushes from a buffer or resource callback");
  require(registered_in == getpid(), "nobody flushes in a forked child");
  bool forced = flags & CUPTI_ACTIVITY_FLAG_FLUSH_FORCED;
  if (forced && options.forced_flush_hangs) hang();
  deliver(true, forced ? is_held : is_complete);
  return CUPTI_SUCCESS;
}
