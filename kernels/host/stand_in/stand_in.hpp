// A stand-in for NVIDIA's driver, cuBLAS and the CUDA runtime, so that the real CUDA binary runs with no GPU.
// It is only for tests, and tests/python/stand_in builds and uses it. Every call finishes before it returns,
// so it says nothing about speed or about the order of work on a real card.
//
// These environment variables configure it. Defaults are in parentheses.
//
// STAND_IN_NAME        the name of both cards
// STAND_IN_CAPABILITY  their compute capability, as 10 × major + minor (90)
// STAND_IN_DRIVER      the CUDA version that the driver supports (13000)
// STAND_IN_MEMORY      the bytes that each card has (8 GiB)
// STAND_IN_SHORTAGE    "FIRST END ROOM": from launch FIRST of our kernels on a card until launch END, another program
//                      holds all of its free memory but ROOM bytes. Child processes do not inherit this one.
// STAND_IN_BROKEN      a kernel that does nothing
// STAND_IN_LOG         a file that gets a line for each launch, refused allocation, query of free memory and fault
#pragma once

#include <cuda.h>

#include <atomic>
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <memory>
#include <string>

namespace stand_in {

constexpr int DEVICES = 2;

inline std::string setting(const char* name, const char* fallback) {
    const char* value = std::getenv(name);
    return value ? value : fallback;
}

// A fault is a misuse of the API, or a request for something that the stand-in lacks.
struct Fault {
    std::string message;
    CUresult code = CUDA_ERROR_INVALID_VALUE;
};

inline void require(bool condition, const char* message) {
    if (!condition) throw Fault{message};
}

// Appends the process, the current device, the event and its detail to the log, with tabs between them.
void record(const char* event, const std::string& detail);

// Logs and prints a fault, since callers ignore the result of some calls.
void report(const char* function, const Fault& fault);

// Runs the body of an API function, and turns its fault into a result.
template <class Body>
CUresult guarded(const char* function, Body body) try {
    body();
    return CUDA_SUCCESS;
} catch (const Fault& fault) {
    report(function, fault);
    return fault.code;
}

// Returns the device of this thread's context. It is a fault to have none.
int current_device();

// Returns the compute capability, as 10 × major + minor.
int capability();

// Tracks which stream may use an allocation or a handle. candle gives each thread a separate stream, and another
// stream may take over only after the previous one has been synchronised.
class Owner {
  public:
    Owner() { claim(); }
    bool claim();

  private:
    // These count the synchronisations of the last stream to claim it: so far, and at the time of that claim.
    std::shared_ptr<std::atomic<unsigned>> waits;
    unsigned waits_at_use = 0;
};

// It is a fault unless these bytes lie in one live allocation of the current device and stream.
void check_access(const void* address, size_t bytes);

// Counts a launch on the current device, which may start or end the shortage that STAND_IN_SHORTAGE describes.
void count_launch();

// Makes the current device's pool give up what it holds beyond its release threshold.
void release_at_wait();

struct Bf16 {
    uint16_t bits;

    Bf16() = default;
    Bf16(float value) {
        uint32_t wide;
        std::memcpy(&wide, &value, sizeof wide);
        bits = value != value ? 0x7fff : (wide + 0x7fff + (wide >> 16 & 1)) >> 16;
    }
    operator float() const {
        const uint32_t wide = uint32_t(bits) << 16;
        float value;
        std::memcpy(&value, &wide, sizeof value);
        return value;
    }
};

}  // namespace stand_in
