// What comes before every file here. The kernels have the names, arguments and launch shapes of those in
// kernels/cuda, so src/engine/fused launches both. Activations and KV pages are bf16; sums are f32.
// Arguments take buffer indices in their order. The source needs safe math, as it relies on infinities.

#ifdef __METAL_VERSION__
#include <metal_stdlib>
using namespace metal;
// Declares threadgroup memory, which the emulator must tell from a pointer to it.
#define SHARED threadgroup
// An array stays in registers only if the loops that index it are unrolled.
#define UNROLLED _Pragma("clang loop unroll(full)")
#endif

// Every kernel's last arguments.
#define POSITION                                                                          \
    uint2 block [[threadgroup_position_in_grid]], uint2 blocks [[threadgroups_per_grid]], \
    uint2 me [[thread_position_in_threadgroup]], uint2 size [[threads_per_threadgroup]]

// Threads in a SIMD-group. The launcher refuses a GPU with any other number.
constant constexpr uint LANES = 32;
constant constexpr uint PAGE = 32;

// The slots order[first], order[first + 1] and so on, which all chose one expert. routing.metal writes these for
// experts.metal.
struct Tile {
    uint expert, first, rows;
};

// The two bf16 values of a word.
inline float low(uint pair) { return as_type<float>(pair << 16); }
inline float high(uint pair) { return as_type<float>(pair & 0xffff0000u); }

// To the nearest bf16, ties to even.
inline uint narrowed(float value) {
    uint bits = as_type<uint>(value);
    return isnan(value) ? 0x7fffu : (bits + 0x7fffu + ((bits >> 16) & 1u)) >> 16;
}
inline uint pair_of(float first, float second) { return narrowed(first) | (narrowed(second) << 16); }

// SiLU and the tanh form of GELU are both g * sigmoid(a * g + b * g^3).
inline float activate(float g, float a, float b) { return g / (1.0f + exp(-g * (a + b * g * g))); }

inline void await_block() { threadgroup_barrier(mem_flags::mem_device | mem_flags::mem_threadgroup); }
inline void await_lanes() { simdgroup_barrier(mem_flags::mem_threadgroup); }

// Counters in threadgroup memory. Barriers order their uses, so the operations themselves are relaxed.
inline uint read_counter(threadgroup atomic_uint* counter) {
    return atomic_load_explicit(counter, memory_order_relaxed);
}
inline void set_counter(threadgroup atomic_uint* counter, uint value) {
    atomic_store_explicit(counter, value, memory_order_relaxed);
}
inline uint fetch_and_add(threadgroup atomic_uint* counter, uint added) {
    return atomic_fetch_add_explicit(counter, added, memory_order_relaxed);
}

// Joins one value from each thread of a threadgroup, in a fixed order, and gives the result to all.
struct Block {
    threadgroup float* of_simd;  // room for LANES values
    uint own, threads;
};

inline float joined(Block all, float of_own_simd, bool largest) {
    if (all.own % LANES == 0) all.of_simd[all.own / LANES] = of_own_simd;
    await_block();
    float value = all.of_simd[0];
    for (uint at = 1; at < all.threads / LANES; at++) {
        value = largest ? fmax(value, all.of_simd[at]) : value + all.of_simd[at];
    }
    await_block();
    return value;
}
inline float block_sum(Block all, float value) { return joined(all, simd_sum(value), false); }
inline float block_max(Block all, float value) { return joined(all, simd_max(value), true); }
