// The one subscription, and which callbacks it has enabled.
#include "state.h"

#define MOST_IDS 1024

struct CUpti_Subscriber_st {
  CUpti_CallbackFunc function;
  void *user_data;
  _Atomic bool enabled[CUPTI_CB_DOMAIN_SIZE][MOST_IDS];
};

// Never freed: another thread may be in a callback when the client unsubscribes.
static _Atomic CUpti_SubscriberHandle current;

size_t callback_count(CUpti_CallbackDomain domain) {
  switch (domain) {
    case CUPTI_CB_DOMAIN_DRIVER_API: return CUPTI_DRIVER_TRACE_CBID_SIZE;
    case CUPTI_CB_DOMAIN_RUNTIME_API: return CUPTI_RUNTIME_TRACE_CBID_SIZE;
    case CUPTI_CB_DOMAIN_RESOURCE: return CUPTI_CBID_RESOURCE_SIZE;
    case CUPTI_CB_DOMAIN_SYNCHRONIZE: return CUPTI_CBID_SYNCHRONIZE_SIZE;
    case CUPTI_CB_DOMAIN_NVTX: return CUPTI_CBID_NVTX_SIZE;
#if CUPTI_API_VERSION >= VERSION_12_9
    case CUPTI_CB_DOMAIN_STATE: return CUPTI_CBID_STATE_SIZE;
#endif
    default: return 0;
  }
}

bool callback_enabled(CUpti_CallbackDomain domain, uint32_t id) {
  CUpti_SubscriberHandle subscriber = current;
  return subscriber && subscriber->enabled[domain][id];
}

void call_subscriber(CUpti_CallbackDomain domain, uint32_t id, const void *data) {
  CUpti_SubscriberHandle subscriber = current;
  if (subscriber) subscriber->function(subscriber->user_data, domain, id, data);
}

CUptiResult cuptiSubscribe(CUpti_SubscriberHandle *out, CUpti_CallbackFunc function, void *user_data) {
  if (!out) return CUPTI_ERROR_INVALID_PARAMETER;
  if (!attach_to_driver()) return CUPTI_ERROR_NOT_INITIALIZED;
  CUptiResult refusal = (CUptiResult)setting("SIM_SUBSCRIBE_ERROR", CUPTI_SUCCESS);
  if (refusal != CUPTI_SUCCESS) return refusal;

  CUpti_SubscriberHandle none = NULL, subscriber = allocate(sizeof *subscriber);
  subscriber->function = function;
  subscriber->user_data = user_data;
  if (!atomic_compare_exchange_strong(&current, &none, subscriber)) {
    free(subscriber);
    return CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED;
  }
  *out = subscriber;
  return CUPTI_SUCCESS;
}

void end_subscription(void) { current = NULL; }

CUptiResult cuptiUnsubscribe(CUpti_SubscriberHandle subscriber) {
  bool held = subscriber && atomic_compare_exchange_strong(&current, &subscriber, NULL);
  return held ? CUPTI_SUCCESS : CUPTI_ERROR_INVALID_PARAMETER;
}

CUptiResult cuptiEnableCallback(uint32_t enable, CUpti_SubscriberHandle subscriber,
                                CUpti_CallbackDomain domain, CUpti_CallbackId id) {
  if (!subscriber || subscriber != current || id == 0 || id >= callback_count(domain))
    return CUPTI_ERROR_INVALID_PARAMETER;
  subscriber->enabled[domain][id] = enable;
  return CUPTI_SUCCESS;
}
