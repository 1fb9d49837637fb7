// Runs the CUDA kernels on a CPU, for tests: one block at a time, with a coroutine for each thread.
// It checks indexing, masking and barriers against the documented layouts of the PTX instructions.
// It says nothing about speed, or about how a real GPU orders memory.

#include <ucontext.h>

#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <functional>
#include <string>
#include <utility>
#include <vector>

#define __device__
#define __global__
#define __shared__ static
#define __align__(bytes) __attribute__((aligned(bytes)))
#define __launch_bounds__(threads)
using std::max;
using std::min;

struct Copy {
    void* to;
    const void* from;
};
struct Thread {
    ucontext_t context;
    std::vector<char> stack = std::vector<char>(64 << 10);
    std::vector<Copy> copies;
    bool done;
    unsigned exchanges;
};
struct Barrier {
    unsigned waiting, round;
};
struct Index {
    unsigned x, y;
};

static Index threadIdx, blockIdx, blockDim, gridDim;
static Thread threads[1024];
static ucontext_t scheduler;
static Barrier block_barrier, warp_barriers[32];
static bool moved;
static std::function<void()> kernel;

static void wait_at(Barrier& barrier, unsigned count) {
    unsigned round = barrier.round;
    moved = true;
    if (++barrier.waiting == count) barrier = {0, round + 1};
    while (barrier.round == round) swapcontext(&threads[threadIdx.x].context, &scheduler);
}

static void __syncthreads() { wait_at(block_barrier, blockDim.x); }

// Every lane's `value`. Two buffers take turns, so that a lane may run ahead by one exchange.
template <class T>
static const T* from_lanes(const T& value) {
    static T shared[2][1024];
    T* buffer = shared[threads[threadIdx.x].exchanges++ % 2];
    buffer[threadIdx.x] = value;
    wait_at(warp_barriers[threadIdx.x / 32], 32);
    return buffer + threadIdx.x / 32 * 32;
}

template <class T>
static T __shfl_xor_sync(unsigned, T value, unsigned mask) {
    return from_lanes(value)[threadIdx.x % 32 ^ mask];
}

template <class To, class From>
static To same_bits(From from) {
    To to;
    std::memcpy(&to, &from, sizeof to);
    return to;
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

// The target holds NaNs until the copy is awaited, so reading it too early shows.
static void copy_async(void* shared, const void* global, bool wanted) {
    static const char zeros[16] = {};
    if ((uintptr_t(shared) | uintptr_t(global)) % 16) std::abort();
    std::memset(shared, 0xff, 16);
    threads[threadIdx.x].copies.push_back({shared, wanted ? global : zeros});
}

static void await_copies() {
    for (Copy copy : std::exchange(threads[threadIdx.x].copies, {})) std::memcpy(copy.to, copy.from, 16);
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

// False if some threads wait at a barrier that the others never reach.
static bool run_block() {
    block_barrier = {};
    std::fill(std::begin(warp_barriers), std::end(warp_barriers), Barrier{});
    for (Thread* thread = threads; thread < threads + blockDim.x; thread++) {
        getcontext(&thread->context);
        thread->context.uc_stack = {thread->stack.data(), 0, thread->stack.size()};
        thread->context.uc_link = &scheduler;
        thread->done = false;
        thread->exchanges = 0;
        makecontext(&thread->context, [] { kernel(), moved = threads[threadIdx.x].done = true; }, 0);
    }
    // Each warp runs as far ahead as it can, which is what exposes a missing barrier.
    for (bool any_moved = true; std::exchange(any_moved, false);) {
        for (unsigned warp = 0; warp < blockDim.x; warp += 32) {
            do {
                moved = false;
                for (threadIdx.x = warp; threadIdx.x < warp + 32; threadIdx.x++) {
                    if (!threads[threadIdx.x].done) swapcontext(&scheduler, &threads[threadIdx.x].context);
                }
                any_moved |= moved;
            } while (moved);
        }
    }
    return std::all_of(threads, threads + blockDim.x, [](const Thread& thread) { return thread.done; });
}

template <class... Parameters, size_t... I>
static void call(void (*function)(Parameters...), const uint64_t* arguments, std::index_sequence<I...>) {
    function(same_bits<Parameters>(arguments[I])...);
}

template <class... Parameters>
static std::function<void()> bound(void (*function)(Parameters...), const uint64_t* arguments, size_t count) {
    if (count != sizeof...(Parameters)) return nullptr;
    return [=] { call(function, arguments, std::index_sequence_for<Parameters...>()); };
}

// Each argument is in the low bytes of its word. False for a launch that a GPU would refuse, or hang on.
extern "C" bool launch(const char* name, unsigned x, unsigned y, unsigned block, const uint64_t* arguments, size_t count) {
    kernel = nullptr;
#define KNOWN(NAME) if (std::string(name) == #NAME) kernel = bound(NAME, arguments, count);
    KNOWN(add_norm) KNOWN(gate) KNOWN(rotate_and_store) KNOWN(copy_pages) KNOWN(merge_splits) KNOWN(read_logits)
    KNOWN(prefill_64) KNOWN(prefill_128) KNOWN(prefill_256) KNOWN(decode_64) KNOWN(decode_128) KNOWN(decode_256)
    KNOWN(grouped_product)
    if (!kernel || x == 0 || y == 0 || y > 65535 || block == 0 || block > 1024 || block % 32) return false;
    gridDim = {x, y};
    blockDim = {block, 1};
    for (blockIdx.y = 0; blockIdx.y < y; blockIdx.y++) {
        for (blockIdx.x = 0; blockIdx.x < x; blockIdx.x++) {
            if (!run_block()) return false;
        }
    }
    return true;
}
