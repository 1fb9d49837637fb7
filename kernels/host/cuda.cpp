// This file builds the CUDA kernels for the emulator. Its versions of the PTX instructions follow NVIDIA's documented
// register layouts.

#include <cmath>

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

static float __fdividef(float a, float b) { return a / b; }
#define __expf expf

// Threads take turns only at barriers, so nothing can come between the read and the write.
static unsigned atomicAdd(unsigned* to, unsigned added) { return std::exchange(*to, *to + added); }

static float from_f16(unsigned short bits) {
    int exponent = bits >> 10 & 31, fraction = bits & 1023;
    float size = exponent == 31 ? (fraction ? NAN : INFINITY)
                                : std::ldexp(float(exponent ? fraction + 1024 : fraction), max(exponent, 1) - 25);
    return bits >> 15 ? -size : size;
}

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
    unsigned commits;  // This counts the commits since the copy was started.
};
static std::vector<Copy> pending[1024];

// The target holds NaNs until the copy is awaited, so a test notices if it is read too early.
static void copy_async(void* shared, const void* global, bool wanted) {
    static const char zeros[16] = {};
    if ((uintptr_t(shared) | uintptr_t(global)) % 16) std::abort();
    std::memset(shared, 0xff, 16);
    pending[threadIdx.x].push_back({shared, wanted ? global : zeros, 0});
}

static void await_copies() {
    for (Copy copy : pending[threadIdx.x]) std::memcpy(copy.to, copy.from, 16);
    pending[threadIdx.x].clear();
}

static void commit_copies() {
    for (Copy& copy : pending[threadIdx.x]) copy.commits++;
}

template <unsigned PENDING>
static void await_groups() {
    std::vector<Copy>& copies = pending[threadIdx.x];
    auto due = copies.begin();
    for (; due != copies.end() && due->commits > PENDING; due++) std::memcpy(due->to, due->from, 16);
    copies.erase(copies.begin(), due);
}

template <bool TRANSPOSED>
static void load_matrices(unsigned (&to)[4], const void* row) {
    struct Row {
        unsigned pairs[4];
    } lane_data;
    if (uintptr_t(row) % 16) std::abort();
    std::memcpy(&lane_data, row, sizeof lane_data);
    const Row* rows = from_lanes(lane_data);
    const unsigned g = threadIdx.x % 32 / 4, t = threadIdx.x % 4;
    for (unsigned m = 0; m < 4; m++, rows += 8) {
        auto element = [&](unsigned index) { return rows[index].pairs[g / 2] >> g % 2 * 16 & 0xffff; };
        to[m] = TRANSPOSED ? element(2 * t) | element(2 * t + 1) << 16 : rows[g].pairs[t];
    }
}

// These are one lane's fragments of a matrix product. Lane 4g + t has rows g and g + 8 of a and c, and column g of b.
// Along the inner dimension it has elements 2t and 2t + 1 of every 8, and it has the same columns of c.
struct Fragments {
    float c[4];
    unsigned a[4], b[2];
};

static void multiply_fragments(Fragments* lanes) {
    // A quad has the layout of c in a lane: two neighbouring columns of the upper row, and then of the lower row.
    using Quad = float __attribute__((vector_size(16)));
    auto low = [](unsigned pair) { return __uint_as_float(pair << 16); };
    auto high = [](unsigned pair) { return __uint_as_float(pair & 0xffff0000); };
    Quad a[8][16], b[4][16];
    for (unsigned t = 0; t < 4; t++) {
        for (unsigned half = 0; half < 2; half++) {
            const unsigned k = 8 * half + 2 * t;
            for (unsigned g = 0; g < 8; g++) {
                const unsigned upper = lanes[4 * g + t].a[2 * half], lower = lanes[4 * g + t].a[2 * half + 1];
                a[g][k] = Quad{low(upper), low(upper), low(lower), low(lower)};
                a[g][k + 1] = Quad{high(upper), high(upper), high(lower), high(lower)};
            }
            for (unsigned n = 0; n < 4; n++) {
                const unsigned left = lanes[8 * n + t].b[half], right = lanes[8 * n + 4 + t].b[half];
                b[n][k] = Quad{low(left), low(right), low(left), low(right)};
                b[n][k + 1] = Quad{high(left), high(right), high(left), high(right)};
            }
        }
    }
    for (unsigned lane = 0; lane < 32; lane++) {
        Quad sums;
        std::memcpy(&sums, lanes[lane].c, sizeof sums);
#pragma GCC unroll 16
        for (unsigned k = 0; k < 16; k++) sums += a[lane / 4][k] * b[lane % 4][k];
        std::memcpy(lanes[lane].c, &sums, sizeof sums);
    }
}

static void multiply(float (&c)[4], const unsigned (&a)[4], unsigned b0, unsigned b1) {
    const Fragments lane_data = {{c[0], c[1], c[2], c[3]}, {a[0], a[1], a[2], a[3]}, {b0, b1}};
    std::memcpy(c, once_per_warp(lane_data, multiply_fragments).c, sizeof c);
}

#include "../cuda/all.cu"

template <class... Parameters, size_t... I>
static void call(void (*function)(Parameters...), const uint64_t* arguments, std::index_sequence<I...>) {
    function(same_bits<Parameters>(arguments[I])...);
}

template <class... Parameters>
static std::function<void()> bind_arguments(void (*function)(Parameters...), const uint64_t* arguments, size_t count) {
    if (count != sizeof...(Parameters)) return nullptr;
    return [=] { call(function, arguments, std::index_sequence_for<Parameters...>()); };
}

static std::function<void()> find_kernel(const std::string& name, const uint64_t* arguments, size_t count) { FIND_KERNEL }
