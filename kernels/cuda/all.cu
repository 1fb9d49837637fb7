// All of hearsay's CUDA kernels, as one module. Activations and KV pages are bf16; sums are f32.
// src/engine/fused launches them, and its tests also run this source on the host.

#include <math.h>

typedef unsigned char u8;
typedef unsigned int u32;
typedef unsigned long long u64;
typedef unsigned short bf16;

#define KERNEL extern "C" __global__ void

#ifdef __CUDACC__
#include "instructions.cuh"
#endif

constexpr u32 WARP = 32;
constexpr u32 ALL_LANES = 0xffffffff;
constexpr u32 PAGE = 32;

// The two bf16 values of a word.
__device__ inline float low(u32 pair) { return __uint_as_float(pair << 16); }
__device__ inline float high(u32 pair) { return __uint_as_float(pair & 0xffff0000); }

// Eight bf16 values, which is what one thread reads or writes at a time.
struct __align__(16) Vector {
    u32 pair[4];
};
struct Floats {
    float at[8];
};

__device__ inline Floats widen(Vector vector) {
    Floats wide;
#pragma unroll
    for (u32 i = 0; i < 8; i++) wide.at[i] = i % 2 ? high(vector.pair[i / 2]) : low(vector.pair[i / 2]);
    return wide;
}

// The vector whose element i is `element(i)`, rounded to bf16.
template <class Element>
__device__ inline Vector vector_of(Element element) {
    Vector vector;
#pragma unroll
    for (u32 i = 0; i < 4; i++) vector.pair[i] = pack(element(2 * i), element(2 * i + 1));
    return vector;
}

__device__ inline float sum_of_squares(Floats values) {
    float sum = 0;
#pragma unroll
    for (u32 i = 0; i < 8; i++) sum += values.at[i] * values.at[i];
    return sum;
}

// SiLU and the tanh form of GELU are both g · sigmoid(a·g + b·g³).
__device__ inline float activate(float g, float a, float b) { return __fdividef(g, 1.0f + __expf(-g * (a + b * g * g))); }

struct Sum {
    template <class T> __device__ T operator()(T a, T b) const { return a + b; }
};
struct Largest {
    template <class T> __device__ T operator()(T a, T b) const { return a > b ? a : b; }
};

// Joins one value from each of `lanes` neighbouring lanes, a power of two, and gives the result to all of them.
template <class T, class Join>
__device__ inline T over_lanes(T value, Join join, u32 lanes = WARP) {
    for (u32 distance = lanes / 2; distance > 0; distance /= 2) {
        value = join(value, __shfl_xor_sync(ALL_LANES, value, distance));
    }
    return value;
}

// Joins one value from each thread of a block, in a fixed order, and gives the result to all.
template <class T, class Join>
__device__ inline T over_block(T value, Join join) {
    __shared__ T of_warp[WARP];
    value = over_lanes(value, join);
    if (threadIdx.x % WARP == 0) of_warp[threadIdx.x / WARP] = value;
    __syncthreads();
    value = of_warp[0];
    for (u32 warp = 1; warp < blockDim.x / WARP; warp++) value = join(value, of_warp[warp]);
    __syncthreads();
    return value;
}

#include "attention.cuh"
#include "experts.cuh"
#include "pages.cuh"
#include "reading.cuh"
#include "routing.cuh"
#include "rowwise.cuh"
