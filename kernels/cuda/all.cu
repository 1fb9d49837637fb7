// All of hearsay's CUDA kernels, as one module. Activations and KV pages are bf16; sums are f32.
// src/engine/fused launches them, and its tests also run this source on the host.

#include <math.h>

typedef unsigned int u32;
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

struct Sum {
    template <class T> __device__ T operator()(T a, T b) const { return a + b; }
};
struct Largest {
    template <class T> __device__ T operator()(T a, T b) const { return a > b ? a : b; }
};

// Joins one value from each thread of a block, in a fixed order, and gives the result to all.
template <class T, class Join>
__device__ inline T over_block(T value, Join join) {
    __shared__ T of_warp[WARP];
    for (u32 distance = WARP / 2; distance > 0; distance /= 2) {
        value = join(value, __shfl_xor_sync(ALL_LANES, value, distance));
    }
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
#include "rowwise.cuh"
