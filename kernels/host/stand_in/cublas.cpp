// This file implements cuBLAS's matrix products for bf16 and f32, with sums in f32. Matrices are column-major.

#include <cublas_v2.h>

#include <algorithm>
#include <optional>
#include <vector>

#include "stand_in.hpp"

using namespace stand_in;

// A handle has one workspace, so only one stream at a time may use it.
struct cublasContext {
    int device;
    std::optional<Owner> owner;
};

namespace {

constexpr size_t LANES = 8;
using Lanes = float __attribute__((vector_size(LANES * sizeof(float))));

// The sums of one tile stay in registers, and one slab of the first factor stays in the cache.
constexpr size_t TILE_ROWS = 4, TILE_COLUMNS = 3, SLAB_ROWS = 12 * TILE_ROWS;

// An operand is a matrix of `lines` × `depth`. A factor's depth is the dimension that the product sums over.
struct Operand {
    char* data;
    cudaDataType type;
    size_t lines, depth, line_stride, depth_stride;

    size_t element_bytes() const { return type == CUDA_R_32F ? 4 : 2; }

    Operand moved_by(long long elements) const {
        Operand moved = *this;
        moved.data += elements * element_bytes();
        check_access(moved.data, ((lines - 1) * line_stride + (depth - 1) * depth_stride + 1) * element_bytes());
        return moved;
    }
};

Operand operand(const void* data, cudaDataType type, int lines, int depth, int stride, bool is_depth_contiguous) {
    require(type == CUDA_R_16BF || type == CUDA_R_32F, "the stand-in multiplies only bf16 and f32");
    require(lines > 0 && depth > 0, "a matrix is empty");
    require(stride >= (is_depth_contiguous ? depth : lines), "a leading dimension is too small");
    const size_t line_stride = is_depth_contiguous ? stride : 1, depth_stride = is_depth_contiguous ? 1 : stride;
    return {static_cast<char*>(const_cast<void*>(data)), type, size_t(lines), size_t(depth), line_stride, depth_stride};
}

template <class T>
void widen_line(const Operand& from, size_t line, float* to) {
    const T* values = reinterpret_cast<const T*>(from.data) + line * from.line_stride;
    if (from.depth_stride == 1) {
        std::copy_n(values, from.depth, to);
    } else {
        for (size_t at = 0; at < from.depth; at++) to[at] = values[at * from.depth_stride];
    }
}

// Each line takes `vectors` of `to`, whose padding stays zero.
void widen_lines(const Operand& from, size_t first, size_t count, size_t vectors, Lanes* to) {
    for (size_t line = first; line < first + count; line++, to += vectors) {
        (from.type == CUDA_R_32F ? widen_line<float> : widen_line<Bf16>)(from, line, reinterpret_cast<float*>(to));
    }
}

void multiply_tile(const Lanes* a, const Lanes* b, size_t vectors, float (&out)[TILE_COLUMNS][TILE_ROWS]) {
    Lanes sums[TILE_COLUMNS][TILE_ROWS] = {};
    for (size_t at = 0; at < vectors; at++) {
        for (size_t row = 0; row < TILE_ROWS; row++) {
            for (size_t column = 0; column < TILE_COLUMNS; column++) {
                sums[column][row] += a[row * vectors + at] * b[column * vectors + at];
            }
        }
    }
    for (size_t column = 0; column < TILE_COLUMNS; column++) {
        for (size_t row = 0; row < TILE_ROWS; row++) {
            const Lanes sum = sums[column][row];
            out[column][row] = ((sum[0] + sum[4]) + (sum[2] + sum[6])) + ((sum[1] + sum[5]) + (sum[3] + sum[7]));
        }
    }
}

void store(const Operand& c, size_t first_row, size_t first_column, const float (&tile)[TILE_COLUMNS][TILE_ROWS]) {
    for (size_t column = 0; column < std::min(TILE_COLUMNS, c.lines - first_column); column++) {
        const size_t at = (first_column + column) * c.line_stride + first_row;
        const size_t rows = std::min(TILE_ROWS, c.depth - first_row);
        if (c.type == CUDA_R_32F) {
            std::copy_n(tile[column], rows, reinterpret_cast<float*>(c.data) + at);
        } else {
            std::copy_n(tile[column], rows, reinterpret_cast<Bf16*>(c.data) + at);
        }
    }
}

// Element i of line j of `c` becomes the dot product of line i of `a` and line j of `b`.
void multiply(const Operand& a, const Operand& b, const Operand& c) {
    const size_t vectors = (a.depth + LANES - 1) / LANES;
    std::vector<Lanes> slab(SLAB_ROWS * vectors), columns((b.lines + TILE_COLUMNS) * vectors);
    widen_lines(b, 0, b.lines, vectors, columns.data());
    for (size_t first = 0; first < a.lines; first += SLAB_ROWS) {
        const size_t rows = std::min(SLAB_ROWS, a.lines - first);
        widen_lines(a, first, rows, vectors, slab.data());
        for (size_t column = 0; column < b.lines; column += TILE_COLUMNS) {
            for (size_t row = 0; row < rows; row += TILE_ROWS) {
                float tile[TILE_COLUMNS][TILE_ROWS];
                multiply_tile(&slab[row * vectors], &columns[column * vectors], vectors, tile);
                store(c, first + row, column, tile);
            }
        }
    }
}

template <class Body>
cublasStatus_t status_of(const char* function, Body body) {
    return guarded(function, body) == CUDA_SUCCESS ? CUBLAS_STATUS_SUCCESS : CUBLAS_STATUS_INVALID_VALUE;
}

}  // namespace

cublasStatus_t cublasCreate(cublasHandle_t* handle) {
    return status_of(__func__, [&] { *handle = new cublasContext{current_device(), std::nullopt}; });
}

cublasStatus_t cublasDestroy(cublasHandle_t handle) {
    delete handle;
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasSetStream(cublasHandle_t, cudaStream_t stream) {
    return status_of(__func__, [&] { require(stream == CU_STREAM_PER_THREAD, "there is only each thread's stream"); });
}

cublasStatus_t cublasGemmStridedBatchedEx(cublasHandle_t handle, cublasOperation_t a_operation,
                                          cublasOperation_t b_operation, int m, int n, int k, const void* alpha,
                                          const void* a, cudaDataType a_type, int a_stride, long long a_step,
                                          const void* b, cudaDataType b_type, int b_stride, long long b_step,
                                          const void* beta, void* c, cudaDataType c_type, int c_stride,
                                          long long c_step, int count, cublasComputeType_t compute, cublasGemmAlgo_t) {
    return status_of(__func__, [&] {
        if (!handle->owner) handle->owner.emplace();
        require(handle->device == current_device(), "the handle is another device's");
        require(handle->owner->claim(), "two streams share a handle");
        require(compute == CUBLAS_COMPUTE_32F, "the stand-in sums only in f32");
        require(a_type == b_type && (c_type == a_type || c_type == CUDA_R_32F), "cuBLAS does not mix these types");
        require(*static_cast<const float*>(alpha) == 1 && *static_cast<const float*>(beta) == 0,
                "the stand-in neither scales a product nor adds to it");
        const Operand left = operand(a, a_type, m, k, a_stride, a_operation != CUBLAS_OP_N);
        const Operand right = operand(b, b_type, n, k, b_stride, b_operation == CUBLAS_OP_N);
        const Operand out = operand(c, c_type, n, m, c_stride, true);
        for (int index = 0; index < count; index++) {
            multiply(left.moved_by(index * a_step), right.moved_by(index * b_step), out.moved_by(index * c_step));
        }
    });
}

cublasStatus_t cublasGemmEx(cublasHandle_t handle, cublasOperation_t a_operation, cublasOperation_t b_operation, int m,
                            int n, int k, const void* alpha, const void* a, cudaDataType a_type, int a_stride,
                            const void* b, cudaDataType b_type, int b_stride, const void* beta, void* c,
                            cudaDataType c_type, int c_stride, cublasComputeType_t compute, cublasGemmAlgo_t method) {
    return cublasGemmStridedBatchedEx(handle, a_operation, b_operation, m, n, k, alpha, a, a_type, a_stride, 0, b,
                                      b_type, b_stride, 0, beta, c, c_type, c_stride, 0, 1, compute, method);
}
