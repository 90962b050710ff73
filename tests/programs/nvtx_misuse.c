// NVTX used wrongly. Every scenario ends with a kernel named "last" under a range named "sound".
#include <stddef.h>
#include <sys/mman.h>
#include <wchar.h>

#include "program.h"

static void finish(void) {
  RANGE("sound") kernel("last");
  sim_synchronize();
}

static void unbalanced_pops(void) {
  nvtxDomainHandle_t other = nvtxDomainCreateA("other");
  REPEAT(3) CHECK(nvtxRangePop() < 0);
  RANGE("open") {
    REPEAT(2) CHECK(nvtxDomainRangePop(other) < 0);
    kernel("inside");
  }
  finish();
}

static void bad_ends(void) {
  nvtxRangeId_t span = nvtxRangeStartA("span");
  REPEAT(2) nvtxRangeEnd(span);
  // No fault: this is the id of a range that a tool chose to ignore.
  nvtxRangeEnd(0);
  nvtxRangeEnd(span + 1000);
  finish();
}

static void *leave_open(void *unused) {
  nvtxRangePushA("left by a thread");
  kernel("on the thread");
  return unused;
}

static void *launch_bare(void *unused) { return kernel("on the next thread"), unused; }

static void never_closed(void) {
  run_thread(leave_open, NULL);
  run_thread(launch_bare, NULL);
  finish();
  nvtxRangePushA("left at exit");
  nvtxRangeStartA("span left at exit");
}

static void short_threads(void) {
  REPEAT(2000) run_thread(leave_open, NULL);
  finish();
}

static void null_messages(void) {
  nvtxDomainHandle_t nameless = nvtxDomainCreateA(NULL);
  nvtxDomainCreateW(NULL);
  nvtxNameOsThreadA(1, NULL);
  nvtxNameCategoryW(1, NULL);
  nvtxDomainResourceCreate(NULL, NULL);
  nvtxMarkA(NULL);
  nvtxMarkEx(NULL);
  nvtxRangeEnd(nvtxRangeStartW(NULL));
  RANGE("outer") {
    CHECK(nvtxRangePushA(NULL) >= 0 && nvtxRangePushW(NULL) >= 0 && nvtxRangePushEx(NULL) >= 0);
    nvtxRangePushEx(NAMED(NULL));
    nvtxRangePushEx(REGISTERED(nvtxDomainRegisterStringA(NULL, NULL)));
    nvtxRangePushEx(REGISTERED(NULL));
    nvtxRangePushEx(ATTRIBUTES(.messageType = 99, .message.ascii = (const char *)1));
    DOMAIN_RANGE(nameless, "in a nameless domain") kernel("inside");
    REPEAT(7) nvtxRangePop();
    kernel("between");
  }
  finish();
}

static void huge_messages(void) {
  enum { LONG = 20 << 20 };
  char *narrow = calloc(LONG + 1, 1);
  wchar_t *wide = calloc(LONG + 1, sizeof *wide);
  memset(narrow, 'x', LONG);
  wmemset(wide, L'層', LONG);
  RANGE(narrow) kernel("narrow");
  BETWEEN(nvtxRangePushW(wide), nvtxRangePop()) kernel("wide");
  nvtxMarkEx(REGISTERED(nvtxDomainRegisterStringA(nvtxDomainCreateA(narrow), narrow)));
  nvtxNameOsThreadA((uint32_t)gettid(), narrow);
  finish();
}

static void invalid_text(void) {
  RANGE("caf\xE9 \xFF!") kernel("narrow");
  BETWEEN(nvtxRangePushW((wchar_t[]){L'a', 0xD800, 0x7FFFFFFF, L'z', 0}), nvtxRangePop()) kernel("wide");
  kernel("bad \xFF kernel");
  finish();
}

// Each struct ends where readable memory does.
static void short_attributes(void) {
  size_t page = (size_t)getpagesize();
  char *memory = mmap(NULL, 2 * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  CHECK(mprotect(memory + page, page, PROT_NONE) == 0);
  for (uint16_t size = 4; size < NVTX_EVENT_ATTRIB_STRUCT_SIZE; size += 4) {
    nvtxEventAttributes_t whole = *NAMED("cut short");
    whole.size = size;
    const void *cut = memcpy(memory + page - size, &whole, size);
    nvtxMarkEx(cut);
    BETWEEN(nvtxRangePushEx(cut), nvtxRangePop()) kernel("inside");
  }
  finish();
}

static void deep_nesting(void) {
  RANGE("outer") {
    REPEAT(1000000) CHECK(nvtxRangePushA("level") >= 0);
    kernel("deepest");
    REPEAT(1000000) nvtxRangePop();
    kernel("between");
  }
  finish();
}

SCENARIOS({"unbalanced-pops", unbalanced_pops}, {"bad-ends", bad_ends}, {"never-closed", never_closed},
          {"short-threads", short_threads}, {"null-messages", null_messages},
          {"huge-messages", huge_messages}, {"invalid-text", invalid_text},
          {"short-attributes", short_attributes}, {"deep-nesting", deep_nesting})
