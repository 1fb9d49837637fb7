// This file implements the part of the CUDA runtime through which candle launches its quantised products. It also
// has the cuRAND generator that candle makes for each device, which hearsay never uses.

#include <cuda_runtime_api.h>
#include <curand.h>

#include <map>
#include <mutex>

#include "kernel.hpp"

using namespace stand_in;

struct CUkern_st {
    std::string name;
    std::optional<Kernel> kernel;
};

static std::mutex mutex;
static std::map<const void*, CUkern_st> kernels_by_stub;

// These hold the launch configuration that was written between <<< and >>>.
static thread_local dim3 next_grid, next_block;
static thread_local void* next_stream;

static cudaError_t error_of(CUresult result) { return result == CUDA_SUCCESS ? cudaSuccess : cudaErrorInvalidValue; }

// The code that nvcc generates calls these.
extern "C" {

void** __cudaRegisterFatBinary(void* image) { return static_cast<void**>(image); }
void __cudaRegisterFatBinaryEnd(void**) {}
void __cudaUnregisterFatBinary(void**) {}
void __cudaRegisterVar() {}

void __cudaRegisterFunction(void**, const char* stub, char*, const char* name) {
    std::lock_guard lock(mutex);
    kernels_by_stub[stub].name = name;
}

cudaError_t __cudaGetKernel(cudaKernel_t* kernel, const void* stub) {
    return error_of(guarded(__func__, [&] {
        std::lock_guard lock(mutex);
        *kernel = &kernels_by_stub[stub];
        (*kernel)->kernel = quantised_kernel((*kernel)->name);
    }));
}

unsigned __cudaPushCallConfiguration(dim3 grid, dim3 block, size_t, void* stream) {
    next_grid = grid;
    next_block = block;
    next_stream = stream;
    return 0;
}

cudaError_t __cudaPopCallConfiguration(dim3* grid, dim3* block, size_t* shared_bytes, void** stream) {
    *grid = next_grid;
    *block = next_block;
    *shared_bytes = 0;
    *stream = next_stream;
    return cudaSuccess;
}

cudaError_t __cudaLaunchKernel_ptsz(cudaKernel_t kernel, dim3 grid, dim3 block, void** arguments, size_t,
                                    cudaStream_t) {
    return error_of(guarded(__func__, [&] {
        if (!kernel->kernel) throw Fault{"nothing stands in for the kernel " + kernel->name};
        run_kernel(kernel->name, *kernel->kernel, {{grid.x, grid.y, grid.z}, {block.x, block.y, block.z}, arguments});
    }));
}

}  // extern "C"

cudaError_t cudaGetDevice(int* device) {
    return error_of(guarded(__func__, [&] { *device = current_device(); }));
}

cudaError_t cudaFuncSetAttribute(const void*, cudaFuncAttribute, int) { return cudaSuccess; }

curandStatus_t curandCreateGenerator(curandGenerator_t* generator, curandRngType_t) {
    static char only_generator;
    *generator = reinterpret_cast<curandGenerator_t>(&only_generator);
    return CURAND_STATUS_SUCCESS;
}
curandStatus_t curandSetPseudoRandomGeneratorSeed(curandGenerator_t, unsigned long long) {
    return CURAND_STATUS_SUCCESS;
}
curandStatus_t curandSetStream(curandGenerator_t, cudaStream_t) { return CURAND_STATUS_SUCCESS; }
curandStatus_t curandDestroyGenerator(curandGenerator_t) { return CURAND_STATUS_SUCCESS; }
