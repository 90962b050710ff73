// PC sampling. It may begin and end with its context, or while nothing else goes on. Whatever else a
// client might try harms a real program, and aborts here.
#include "state.h"

#define LENGTH(array) (sizeof(array) / sizeof *(array))
#define ATTRIBUTE(name) CUPTI_PC_SAMPLING_CONFIGURATION_ATTR_TYPE_##name
#define STALLED "smsp__pcsamp_warps_issue_stalled_"
#define STALL(name) STALLED name, STALLED name "_not_issued"
// Each of CUPTI's threads may sleep a whole span before it passes samples on.
#define DECODING_THREADS 3

// By index. The first counts every sample again, and each "not issued" half of its reason's.
static const char *const reasons[] = {
    "smsp__pcsamp_sample_count", "smsp__pcsamp_samples_data_dropped", STALL("barrier"),
    STALL("long_scoreboard"),    STALL("math_pipe_throttle"),         STALL("selected"),
};

typedef struct pending {
  // Null for the driver's own code.
  const char *function;
  uint64_t crc, offset, ready_at;
  uint32_t reason, samples, correlation_id;
  struct pending *next;
} pending;

typedef struct {
  // Null unless it is enabled.
  const sim_context *context;
  bool serial, awaits_start, wanted[LENGTH(reasons)];
  uint32_t period, sleep_ms;
  uint64_t spare_cycles, samples, dropped;
  CUpti_PCSamplingData *overflow;
  pending *first, *last;
} sampler;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static sampler samplers[SIM_DEVICES];
static _Atomic bool ever_enabled, shut_down;
static uint64_t busy_until[SIM_DEVICES];
static _Atomic CUpti_ComputeCrcCallbackFunc compute_crc;
static _Thread_local uint32_t current_callback;

static void unlock(sampler **held) { (void)held, pthread_mutex_unlock(&lock); }

static sampler *lock_and_find(const void *context) {
  pthread_mutex_lock(&lock);
  for (sampler *found = samplers; context && found < samplers + SIM_DEVICES; found++)
    if (found->context == context) return found;
  return NULL;
}

#define LOCKED(name, context) sampler *name __attribute__((cleanup(unlock))) = lock_and_find(context)
#define ENABLED(name, params)                 \
  if (shut_down) return CUPTI_ERROR_UNKNOWN;  \
  LOCKED(name, (params)->ctx);                \
  if (!name) return CUPTI_ERROR_INVALID_OPERATION

static void forget(sampler *it) {
  for (pending *next; it->first; it->first = next) next = it->first->next, free(it->first);
  *it = (sampler){0};
}

bool pc_is_enabled(void) {
  if (!ever_enabled) return false;
  LOCKED(none, NULL);
  for (int device = 0; device < SIM_DEVICES; device++)
    if (samplers[device].context) return true;
  return false;
}

static void require_stillness(CUcontext context) {
  if (current_callback == CUPTI_CBID_RESOURCE_CONTEXT_CREATED ||
      current_callback == CUPTI_CBID_RESOURCE_CONTEXT_DESTROY_STARTING)
    return;
  require(threads_in_driver == 0, "no call to the driver can deadlock with PC sampling");
  require(captures == 0, "PC sampling invalidates no capture");
  nanosleep(&(struct timespec){0, (long)setting("SIM_PC_SWITCH_NS", 1000000)}, NULL);
  require(threads_in_driver == 0, "no call enters the driver meanwhile");
  LOCKED(none, NULL);
  require(busy_until[((const sim_context *)context)->device] <= now_ns(), "PC sampling waits for no kernel");
}

// Taking counters that are in use ends CUPTI without a word.
static bool take_counters(void) {
  if (!setting("SIM_COUNTERS_ERROR", 0) && !setting("SIM_COUNTERS_TAKEN_LATE", 0)) return true;
  shut_down = true;
  end_subscription();
  disable_all_kinds();
  return false;
}

void pc_before_callback(uint32_t callback_id, const sim_resource *resource) {
  current_callback = callback_id;
  if (callback_id == CUPTI_CBID_RESOURCE_GRAPHEXEC_CREATED && ever_enabled)
    for (const sim_node *node = resource->executable->first; node; node = node->next)
      pc_use_function(node->work.name, pc_is_enabled());
  if (callback_id != CUPTI_CBID_RESOURCE_MODULE_LOADED) return;
  // CUPTI's own CRC reads so little of a cubin that it tells hardly more than the size.
  sim_module *module = resource->module;
  module->crc = module->bytes;
  if (compute_crc) compute_crc(module->cubin, module->bytes, &module->crc);
}

void pc_after_callback(uint32_t callback_id, const sim_resource *resource) {
  current_callback = 0;
  if (callback_id != CUPTI_CBID_RESOURCE_CONTEXT_DESTROY_STARTING) return;
  LOCKED(it, resource->context);
  if (it) forget(it);
}

static uint32_t index_of(const char *reason) {
  for (uint32_t index = 2;; index++) {
    require(index < LENGTH(reasons), "the stall reason exists");
    if (strcmp(reasons[index] + strlen(STALLED), reason) == 0) return index;
  }
}

void pc_on_operation(const sim_call *call, const sim_operation *operation) {
  static const sim_hotspot plain[] = {{0x10, "selected", 100}, {0}};
  const sim_work *work = operation->work;
  if (!ever_enabled || shut_down) return;
  LOCKED(it, operation->context);
  uint64_t *busy = &busy_until[operation->context->device];
  if (operation->known_at > *busy) *busy = operation->known_at;
  if (work->kind != SIM_KERNEL && work->kind != SIM_MEMSET) return;
  bool is_named = work->kind == SIM_KERNEL && pc_use_function(work->name, it || tracing_kernels());
  if (!it || it->awaits_start || work->ns == SIM_FOREVER || !take_counters()) return;
  uint64_t cycles = it->spare_cycles + work->ns * SIM_MULTIPROCESSORS, samples = cycles >> it->period;
  it->spare_cycles = cycles - (samples << it->period);
  it->samples += samples;
  it->dropped += setting("SIM_PC_DROPS", 0);
  uint64_t ended = operation->known_at ? operation->known_at : now_ns();
  for (const sim_hotspot *spot = work->hotspots ? work->hotspots : plain; samples && spot->reason; spot++) {
    pending *fresh = allocate(sizeof *fresh);
    *fresh = (pending){
        .function = is_named ? work->name : NULL,
        .crc = work->module ? work->module->crc : 0,
        .offset = spot->offset,
        .ready_at = ended + DECODING_THREADS * it->sleep_ms * (NS_PER_SECOND / 1000),
        .reason = index_of(spot->reason),
        .samples = (uint32_t)(samples * spot->percent / 100),
        .correlation_id = it->serial ? call->correlation_id : 0,
    };
    *(it->first ? &it->last->next : &it->first) = fresh;
    it->last = fresh;
  }
}

static void describe(const sampler *it, const pending *from, CUpti_PCSamplingPCData *to) {
  CUpti_PCSamplingStallReason all[] = {
      {0, from->samples}, {from->reason, from->samples}, {from->reason + 1, from->samples / 2}};
  to->stallReasonCount = 0;
  for (size_t i = 0; i < LENGTH(all); i++)
    if (it->wanted[all[i].pcSamplingStallReasonIndex]) to->stallReason[to->stallReasonCount++] = all[i];
  to->cubinCrc = from->crc;
  to->pcOffset = from->offset;
  to->functionName = (char *)from->function;
  to->functionIndex = (uint32_t)(uintptr_t)from->function;
#if CUDA_VERSION >= 12040
  to->correlationId = from->correlation_id;
#endif
}

static void hand_over(sampler *it, CUpti_PCSamplingData *data, uint64_t now) {
  data->totalNumPcs = data->nonUsrKernelsTotalSamples = 0;
  data->totalSamples = data->droppedSamples = it->dropped;
  it->dropped = 0;
  for (pending *next; it->first && it->first->ready_at <= now && data->totalNumPcs < data->collectNumPcs;
       it->first = next) {
    data->totalSamples += it->first->samples;
    if (it->first->function) describe(it, it->first, &data->pPcData[data->totalNumPcs++]);
    else data->nonUsrKernelsTotalSamples += it->first->samples;
    next = it->first->next;
    free(it->first);
  }
  data->remainingNumPcs = it->first && it->first->ready_at <= now;
}

CUptiResult cuptiGetDeviceId(CUcontext context, uint32_t *device) {
  if (!context || !device) return CUPTI_ERROR_INVALID_PARAMETER;
  *device = ((const sim_context *)context)->device;
  return CUPTI_SUCCESS;
}

CUptiResult cuptiRegisterComputeCrcCallback(CUpti_ComputeCrcCallbackFunc function) {
  compute_crc = function;
  return function ? CUPTI_SUCCESS : CUPTI_ERROR_INVALID_PARAMETER;
}

CUptiResult cuptiProfilerInitialize(CUpti_Profiler_Initialize_Params *params) {
  return params ? CUPTI_SUCCESS : CUPTI_ERROR_INVALID_PARAMETER;
}

CUptiResult cuptiProfilerGetCounterAvailability(CUpti_Profiler_GetCounterAvailability_Params *params) {
  require_stillness(params->ctx);
  if (params->pCounterAvailabilityImage) return (CUptiResult)setting("SIM_COUNTERS_ERROR", CUPTI_SUCCESS);
  params->counterAvailabilityImageSize = 9184;
  return CUPTI_SUCCESS;
}

CUptiResult cuptiPCSamplingEnable(CUpti_PCSamplingEnableParams *params) {
  require_stillness(params->ctx);
  LOCKED(it, params->ctx);
  if (it) return CUPTI_ERROR_INVALID_OPERATION;
  const sim_context *context = (const sim_context *)params->ctx;
  it = &samplers[context->device];
  *it = (sampler){.context = context, .period = 11, .sleep_ms = 100};
  memset(it->wanted, true, sizeof it->wanted);
  ever_enabled = true;
  return CUPTI_SUCCESS;
}

CUptiResult cuptiPCSamplingStart(CUpti_PCSamplingStartParams *params) {
  require_stillness(params->ctx);
  ENABLED(it, params);
  if (!it->awaits_start) return CUPTI_ERROR_INVALID_OPERATION;
  it->awaits_start = false;
  return take_counters() ? CUPTI_SUCCESS : CUPTI_ERROR_HARDWARE_BUSY;
}

CUptiResult cuptiPCSamplingDisable(CUpti_PCSamplingDisableParams *params) {
  require_stillness(params->ctx);
  ENABLED(it, params);
  if (it->overflow) hand_over(it, it->overflow, UINT64_MAX);
  forget(it);
  return CUPTI_SUCCESS;
}

CUptiResult cuptiPCSamplingGetNumStallReasons(CUpti_PCSamplingGetNumStallReasonsParams *params) {
  *params->numStallReasons = LENGTH(reasons);
  return CUPTI_SUCCESS;
}

// Not in the order of their indices.
CUptiResult cuptiPCSamplingGetStallReasons(CUpti_PCSamplingGetStallReasonsParams *params) {
  for (uint32_t i = 0; i < params->numStallReasons && i < LENGTH(reasons); i++) {
    params->stallReasonIndex[i] = LENGTH(reasons) - 1 - i;
    strcpy(params->stallReasons[i], reasons[params->stallReasonIndex[i]]);
  }
  return CUPTI_SUCCESS;
}

CUptiResult cuptiPCSamplingSetConfigurationAttribute(CUpti_PCSamplingConfigurationInfoParams *params) {
  ENABLED(it, params);
  for (size_t i = 0; i < params->numAttributes; i++) {
    __auto_type value = params->pPCSamplingConfigurationInfo[i].attributeData;
    switch (params->pPCSamplingConfigurationInfo[i].attributeType) {
      case ATTRIBUTE(SAMPLING_PERIOD):
        it->period = (uint32_t)setting("SIM_PC_PERIOD", value.samplingPeriodData.samplingPeriod);
        if (it->period < 5 || it->period > 31) return CUPTI_ERROR_INVALID_PARAMETER;
        break;
      case ATTRIBUTE(STALL_REASON):
        memset(it->wanted, false, sizeof it->wanted);
        for (size_t j = 0; j < value.stallReasonData.stallReasonCount; j++)
          it->wanted[value.stallReasonData.pStallReasonIndex[j]] = true;
        break;
      case ATTRIBUTE(COLLECTION_MODE):
        it->serial = value.collectionModeData.collectionMode == CUPTI_PC_SAMPLING_COLLECTION_MODE_KERNEL_SERIALIZED;
        break;
      case ATTRIBUTE(SAMPLING_DATA_BUFFER): it->overflow = value.samplingDataBufferData.samplingDataBuffer; break;
      case ATTRIBUTE(HARDWARE_BUFFER_SIZE): break;
      case ATTRIBUTE(ENABLE_START_STOP_CONTROL):
        it->awaits_start = value.enableStartStopControlData.enableStartStopControl;
        break;
#if CUDA_VERSION >= 12040
      case ATTRIBUTE(WORKER_THREAD_PERIODIC_SLEEP_SPAN):
        it->sleep_ms = value.workerThreadPeriodicSleepSpanData.workerThreadPeriodicSleepSpan;
        break;
#endif
      default: require(false, "the attribute is simulated");
    }
  }
  return CUPTI_SUCCESS;
}

CUptiResult cuptiPCSamplingGetConfigurationAttribute(CUpti_PCSamplingConfigurationInfoParams *params) {
  ENABLED(it, params);
  CUpti_PCSamplingConfigurationInfo *info = params->pPCSamplingConfigurationInfo;
  require(params->numAttributes == 1 && info->attributeType == ATTRIBUTE(SAMPLING_PERIOD), "it is simulated");
  info->attributeData.samplingPeriodData.samplingPeriod = it->period;
  return CUPTI_SUCCESS;
}

CUptiResult cuptiPCSamplingGetData(CUpti_PCSamplingGetDataParams *params) {
  ENABLED(it, params);
  // Once full, always full.
  if (it->samples > setting("SIM_PC_FULL_AFTER", UINT64_MAX)) return CUPTI_ERROR_OUT_OF_MEMORY;
  hand_over(it, params->pcSamplingData, now_ns());
  return CUPTI_SUCCESS;
}
