// The CUDA kernels in the emulator, with stand-ins that follow the documented layouts of the PTX instructions.

#include "emulator.hpp"

#define __device__
#define __global__
#define __shared__ static
#define __align__(bytes) __attribute__((aligned(bytes)))
#define __launch_bounds__(threads)

static void __syncthreads() { wait_for_block(); }

template <class T>
static T __shfl_xor_sync(unsigned, T value, unsigned mask) {
    return from_lanes(value)[threadIdx.x % 32 ^ mask];
}

static float __uint_as_float(unsigned bits) { return same_bits<float>(bits); }
static unsigned __float_as_uint(float value) { return same_bits<unsigned>(value); }

static unsigned pack(float low, float high) {
    auto narrow = [](float value) {
        unsigned bits = __float_as_uint(value);
        return value != value ? 0x7fff : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
    };
    return narrow(low) | narrow(high) << 16;
}

struct Copy {
    void* to;
    const void* from;
};
static std::vector<Copy> pending[1024];

// The target holds NaNs until the copy is awaited, so reading it too early shows.
static void copy_async(void* shared, const void* global, bool wanted) {
    static const char zeros[16] = {};
    if ((uintptr_t(shared) | uintptr_t(global)) % 16) std::abort();
    std::memset(shared, 0xff, 16);
    pending[threadIdx.x].push_back({shared, wanted ? global : zeros});
}

static void await_copies() {
    for (Copy copy : std::exchange(pending[threadIdx.x], {})) std::memcpy(copy.to, copy.from, 16);
}

template <bool TRANSPOSED>
static void load_matrices(unsigned (&to)[4], const void* row) {
    struct Row {
        uint16_t at[8];
    } own;
    if (uintptr_t(row) % 16) std::abort();
    std::memcpy(&own, row, sizeof own);
    const Row* rows = from_lanes(own);
    unsigned g = threadIdx.x % 32 / 4, t = threadIdx.x % 4;
    for (unsigned m = 0; m < 4; m++) {
        auto element = [&](unsigned i) -> unsigned { return TRANSPOSED ? rows[8 * m + i].at[g] : rows[8 * m + g].at[i]; };
        to[m] = element(2 * t) | element(2 * t + 1) << 16;
    }
}

static void multiply(float (&c)[4], const unsigned (&a)[4], unsigned b0, unsigned b1) {
    struct Operands {
        unsigned a[4], b[2];
    };
    const Operands* lanes = from_lanes(Operands{{a[0], a[1], a[2], a[3]}, {b0, b1}});
    auto element = [](unsigned pair, unsigned k) { return __uint_as_float(pair >> k % 2 * 16 << 16); };
    for (unsigned i = 0; i < 4; i++) {
        unsigned row = threadIdx.x % 32 / 4 + i / 2 * 8, column = threadIdx.x % 4 * 2 + i % 2;
        for (unsigned k = 0; k < 16; k++) {
            c[i] += element(lanes[row % 8 * 4 + k % 8 / 2].a[row / 8 + k / 8 * 2], k) *
                    element(lanes[column * 4 + k % 8 / 2].b[k / 8], k);
        }
    }
}

#include "../cuda/all.cu"

template <class... Parameters, size_t... I>
static void call(void (*function)(Parameters...), const uint64_t* arguments, std::index_sequence<I...>) {
    function(same_bits<Parameters>(arguments[I])...);
}

template <class... Parameters>
static std::function<void()> bound(void (*function)(Parameters...), const uint64_t* arguments, size_t count) {
    if (count != sizeof...(Parameters)) return nullptr;
    return [=] { call(function, arguments, std::index_sequence_for<Parameters...>()); };
}

static std::function<void()> named(const std::string& name, const uint64_t* arguments, size_t count) { FIND_KERNEL }
