// Writes the start, the end and the name of every kernel that a process runs, to a file in $HEARSAY_TRACE.
// The CUDA driver loads this library when CUDA_INJECTION64_PATH names it.

#include <cupti.h>
#include <unistd.h>

#include <cinttypes>
#include <cstdio>
#include <cstdlib>
#include <string>

static FILE* trace;

static void on_buffer_requested(uint8_t** buffer, size_t* size, size_t* max_records) {
    *size = 16 << 20;
    *buffer = static_cast<uint8_t*>(std::malloc(*size));
    *max_records = 0;
}

static void on_buffer_completed(CUcontext, uint32_t, uint8_t* buffer, size_t, size_t used) {
    for (CUpti_Activity* record = nullptr; cuptiActivityGetNextRecord(buffer, used, &record) == CUPTI_SUCCESS;) {
        const auto* kernel = reinterpret_cast<const CUpti_ActivityKernel9*>(record);
        std::fprintf(trace, "%" PRIu64 " %" PRIu64 " %s\n", kernel->start, kernel->end, kernel->name);
    }
    std::fflush(trace);
    std::free(buffer);
}

extern "C" int InitializeInjection() {
    const char* folder = std::getenv("HEARSAY_TRACE");
    trace = folder ? std::fopen((folder + ("/" + std::to_string(getpid()))).c_str(), "w") : nullptr;
    if (!trace) return 0;
    cuptiActivityRegisterCallbacks(on_buffer_requested, on_buffer_completed);
    cuptiActivityEnable(CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL);
    std::atexit([] { cuptiActivityFlushAll(CUPTI_ACTIVITY_FLAG_FLUSH_FORCED); });
    return 1;
}
