// out = x · Wᵀ for rows that are grouped by expert, each group with its own W, in one launch.
#pragma once

// Up to 64 rows of one expert. src/engine/fused/experts.rs writes these.
struct Group {
    u32 weights_low, weights_high;  // the address of its [outputs][inputs] matrix
    u32 first_row, rows;
};

// A block takes one group and 128 outputs, and a warp 32 of those. Inputs are a multiple of 64.
KERNEL __launch_bounds__(4 * WARP) grouped_product(const Group* groups, const bf16* x, u32* out, u32 inputs) {
    constexpr u32 ROWS = 64, COLUMNS = 128, DEPTH = 64;
    __shared__ __align__(16) bf16 row_tile[ROWS][DEPTH + 8];
    __shared__ __align__(16) bf16 weight_tile[COLUMNS][DEPTH + 8];
    const Group group = groups[blockIdx.x];
    const bf16* weights = reinterpret_cast<const bf16*>(size_t(group.weights_high) << 32 | group.weights_low);
    const u32 lane = threadIdx.x % WARP, own = threadIdx.x / WARP * 32;

    float sums[ROWS / 16][4][4] = {};
    for (u32 start = 0; start < inputs; start += DEPTH) {
        const u32 column = threadIdx.x % 8 * 8;
#pragma unroll
        for (u32 line = threadIdx.x / 8; line < COLUMNS; line += 16) {
            size_t output = blockIdx.y * COLUMNS + line, row = group.first_row + min(line, group.rows - 1);
            copy_async(&weight_tile[line][column], weights + output * inputs + start + column, true);
            if (line < ROWS) copy_async(&row_tile[line][column], x + row * inputs + start + column, line < group.rows);
        }
        await_copies();
        __syncthreads();
#pragma unroll
        for (u32 k = 0; k < DEPTH; k += 16) {
            u32 a[4], b[2][4];
#pragma unroll
            for (u32 n = 0; n < 2; n++) {
                load_matrices<false>(b[n], &weight_tile[own + n * 16 + lane / 16 * 8 + lane % 8][k + lane / 8 % 2 * 8]);
            }
#pragma unroll
            for (u32 m = 0; m < ROWS / 16; m++) {
                if (m * 16 >= group.rows) continue;
                load_matrices<false>(a, &row_tile[m * 16 + lane % 16][k + lane / 16 * 8]);
#pragma unroll
                for (u32 n = 0; n < 4; n++) multiply(sums[m][n], a, b[n / 2][n % 2 * 2], b[n / 2][n % 2 * 2 + 1]);
            }
        }
        __syncthreads();
    }
#pragma unroll
    for (u32 eighth = 0; eighth < ROWS / 8; eighth++) {
        u32 row = eighth * 8 + lane / 4;
        if (row >= group.rows) continue;
        u32* to = out + ((size_t(group.first_row + row) * gridDim.y + blockIdx.y) * COLUMNS + own) / 2 + lane % 4;
#pragma unroll
        for (u32 n = 0; n < 4; n++) to[n * 4] = pack(sums[eighth / 2][n][eighth % 2 * 2], sums[eighth / 2][n][eighth % 2 * 2 + 1]);
    }
}
