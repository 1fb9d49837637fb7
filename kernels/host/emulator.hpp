// Runs GPU kernels on a CPU, for tests: one block at a time, with a coroutine for each thread. It checks
// indexing, masking and barriers. It says nothing about speed, or about how a real GPU orders memory.
// cuda.cpp and metal.cpp each add their language's own operations, and their kernels.
#pragma once

#include <ucontext.h>

#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <functional>
#include <string>
#include <utility>
#include <vector>

using std::max;
using std::min;

struct Thread {
    ucontext_t context;
    std::vector<char> stack = std::vector<char>(64 << 10);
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
static std::function<void()> running;

static void wait_at(Barrier& barrier, unsigned count) {
    unsigned round = barrier.round;
    moved = true;
    if (++barrier.waiting == count) barrier = {0, round + 1};
    while (barrier.round == round) swapcontext(&threads[threadIdx.x].context, &scheduler);
}

static void wait_for_block() { wait_at(block_barrier, blockDim.x); }

// Every lane's `value`. Two buffers take turns, so that a lane may run ahead by one exchange.
template <class T>
static const T* from_lanes(const T& value) {
    static T shared[2][1024];
    T* buffer = shared[threads[threadIdx.x].exchanges++ % 2];
    buffer[threadIdx.x] = value;
    wait_at(warp_barriers[threadIdx.x / 32], 32);
    return buffer + threadIdx.x / 32 * 32;
}

template <class To, class From>
static To same_bits(From from) {
    To to;
    std::memcpy(&to, &from, sizeof to);
    return to;
}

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
        makecontext(&thread->context, [] { running(), moved = threads[threadIdx.x].done = true; }, 0);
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

// A call of the kernel with these arguments. Empty if there is none of that name and number of arguments.
static std::function<void()> named(const std::string& name, const uint64_t* arguments, size_t count);

// The body of `named`, given a `bound` that ties a kernel to its arguments.
#define KNOWN(NAME) if (name == #NAME) return bound(NAME, arguments, count);
#define FIND_KERNEL                                                                                             \
    KNOWN(add_norm) KNOWN(gate) KNOWN(rotate_and_store) KNOWN(copy_pages) KNOWN(merge_splits) KNOWN(read_logits) \
    KNOWN(prefill_64) KNOWN(prefill_128) KNOWN(prefill_256) KNOWN(decode_64) KNOWN(decode_128) KNOWN(decode_256) \
    KNOWN(grouped_product) return nullptr;

// Each argument is in the low bytes of its word. False for a launch that a GPU would refuse, or hang on.
extern "C" bool launch(const char* name, unsigned x, unsigned y, unsigned block, const uint64_t* arguments, size_t count) {
    running = named(name, arguments, count);
    if (!running || x == 0 || y == 0 || y > 65535 || block == 0 || block > 1024 || block % 32) return false;
    gridDim = {x, y};
    blockDim = {block, 1};
    for (blockIdx.y = 0; blockIdx.y < y; blockIdx.y++) {
        for (blockIdx.x = 0; blockIdx.x < x; blockIdx.x++) {
            if (!run_block()) return false;
        }
    }
    return true;
}
