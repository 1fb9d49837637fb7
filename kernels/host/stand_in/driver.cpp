// This file implements the driver's devices, contexts, streams, events and error names.

#include <atomic>
#include <cstdio>

#include "stand_in.hpp"

using namespace stand_in;

// A device has only its primary context.
struct CUctx_st {
    std::atomic<int> users;
};

static CUctx_st contexts[DEVICES];
static thread_local CUcontext current_context;

static bool exists(CUdevice device) { return 0 <= device && device < DEVICES; }

int stand_in::current_device() {
    if (!current_context || current_context->users == 0) {
        throw Fault{"this thread has no context", CUDA_ERROR_INVALID_CONTEXT};
    }
    return current_context - contexts;
}

int stand_in::capability() { return std::stoi(setting("STAND_IN_CAPABILITY", "90")); }

static thread_local const auto stream_waits = std::make_shared<std::atomic<unsigned>>(0);

bool Owner::claim() {
    if (waits && waits != stream_waits && *waits == waits_at_use) return false;
    waits = stream_waits;
    waits_at_use = *waits;
    return true;
}

CUresult cuInit(unsigned) { return CUDA_SUCCESS; }

CUresult cuDriverGetVersion(int* version) {
    *version = std::stoi(setting("STAND_IN_DRIVER", "13000"));
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetCount(int* count) {
    *count = DEVICES;
    return CUDA_SUCCESS;
}

CUresult cuDeviceGet(CUdevice* device, int ordinal) {
    *device = ordinal;
    return exists(ordinal) ? CUDA_SUCCESS : CUDA_ERROR_INVALID_DEVICE;
}

CUresult cuDeviceGetName(char* name, int bytes, CUdevice) {
    std::snprintf(name, bytes, "%s", setting("STAND_IN_NAME", "Stand-in (not a GPU)").c_str());
    return CUDA_SUCCESS;
}

static int attribute_value(CUdevice_attribute attribute) {
    switch (attribute) {
        case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR: return capability() / 10;
        case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR: return capability() % 10;
        case CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED: return 1;
        case CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT: return 4;
        case CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN: return 99 << 10;
        case CU_DEVICE_ATTRIBUTE_WARP_SIZE: return 32;
        default: throw Fault{"there is no attribute " + std::to_string(attribute), CUDA_ERROR_NOT_SUPPORTED};
    }
}

CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute attribute, CUdevice) {
    return guarded(__func__, [&] { *value = attribute_value(attribute); });
}

CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice device) {
    if (!exists(device)) return CUDA_ERROR_INVALID_DEVICE;
    *context = &contexts[device];
    contexts[device].users++;
    return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRelease(CUdevice device) {
    return guarded(__func__, [&] { require(exists(device) && contexts[device].users-- > 0, "it is not retained"); });
}

CUresult cuCtxGetCurrent(CUcontext* context) {
    *context = current_context;
    return CUDA_SUCCESS;
}

CUresult cuCtxSetCurrent(CUcontext context) {
    current_context = context;
    return CUDA_SUCCESS;
}

CUresult cuCtxGetDevice(CUdevice* device) {
    if (!current_context) return CUDA_ERROR_INVALID_CONTEXT;
    *device = current_context - contexts;
    return CUDA_SUCCESS;
}

CUresult cuStreamSynchronize(CUstream) {
    ++*stream_waits;
    return guarded(__func__, release_at_wait);
}

CUresult cuStreamIsCapturing(CUstream, CUstreamCaptureStatus* status) {
    *status = CU_STREAM_CAPTURE_STATUS_NONE;
    return CUDA_SUCCESS;
}

// No work is ever pending, so an event has nothing to hold.
CUresult cuEventCreate(CUevent* event, unsigned) {
    static char only_event;
    *event = reinterpret_cast<CUevent>(&only_event);
    return CUDA_SUCCESS;
}
CUresult cuEventRecord(CUevent, CUstream) { return CUDA_SUCCESS; }
CUresult cuEventDestroy(CUevent) { return CUDA_SUCCESS; }
CUresult cuStreamWaitEvent(CUstream, CUevent, unsigned) { return CUDA_SUCCESS; }

CUresult cuGetErrorString(CUresult error, const char** text) {
    *text = error == CUDA_ERROR_OUT_OF_MEMORY ? "out of memory" : "refused by the stand-in";
    return CUDA_SUCCESS;
}
