// Every sort of NVTX range, mark and name that needs no CUDA. Real nsys can record it.
#include "program.h"

#define WIDE(text) ATTRIBUTES(.messageType = NVTX_MESSAGE_TYPE_UNICODE, .message.unicode = (text))
#define PAYLOAD(name, type, member, value) \
  NAMED(name, .payloadType = NVTX_PAYLOAD_TYPE_##type, .payload.member = (value))

static nvtxDomainHandle_t io;

static void *worker(void *handed_over) {
  nvtxNameOsThreadW((uint32_t)gettid(), L"worker thread");
  RANGE("on the worker") nvtxDomainRangeEnd(io, *(nvtxRangeId_t *)handed_over);
  return NULL;
}

int main(void) {
  nvtxNameOsThreadA((uint32_t)gettid(), "main thread");
  io = nvtxDomainCreateA("io");
  nvtxDomainHandle_t wide = nvtxDomainCreateW(L"wide domain");
  nvtxNameCategoryA(1, "compute");
  nvtxNameCategoryW(2, L"memory");
  nvtxDomainNameCategoryA(io, 1, "disk");
  nvtxDomainNameCategoryW(io, 2, L"network");

  nvtxRangePushA("outer");
  nvtxRangePushW(L"wide push");
  nvtxRangePushEx(NAMED("styled", .category = 1, .colorType = NVTX_COLOR_ARGB, .color = 0xFF00C864));
  nvtxMarkA("mark");
  nvtxMarkW(L"wide mark");
  nvtxRangePop();
  nvtxRangePop();
  nvtxDomainRangePushEx(io, REGISTERED(nvtxDomainRegisterStringA(io, "registered"), .category = 2));
  nvtxDomainRangePushEx(wide, REGISTERED(nvtxDomainRegisterStringW(wide, L"wide registered")));
  // Each domain has a stack of its own, so these need not nest.
  nvtxDomainRangePop(io);
  nvtxDomainMarkEx(wide, WIDE(L"wide attribute"));
  nvtxDomainRangePop(wide);
  nvtxRangePop();

  nvtxMarkEx(PAYLOAD("u64", UNSIGNED_INT64, ullValue, 1ull << 40));
  nvtxMarkEx(PAYLOAD("i64", INT64, llValue, -(1ll << 40)));
  nvtxMarkEx(PAYLOAD("double", DOUBLE, dValue, 0.1));
  nvtxMarkEx(PAYLOAD("u32", UNSIGNED_INT32, uiValue, 4000000000));
  nvtxMarkEx(PAYLOAD("i32", INT32, iValue, -7));
  nvtxRangePushEx(PAYLOAD("float", FLOAT, fValue, 1.5f));
  nvtxRangePop();

  nvtxRangeId_t first = nvtxRangeStartA("first span"), second = nvtxRangeStartW(L"wide span");
  nvtxRangeEnd(first);
  nvtxRangeEnd(nvtxRangeStartEx(PAYLOAD("span with payload", INT64, llValue, 3)));
  nvtxRangeEnd(second);
  nvtxRangeId_t handed_over = nvtxDomainRangeStartEx(io, NAMED("across threads"));
  run_thread(worker, &handed_over);
  REPEAT(3) RANGE("décodé 層") {}
}
