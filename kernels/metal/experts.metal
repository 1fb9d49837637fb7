// out = x * transpose(W) for rows that are grouped by expert, each group with its own W, in one launch.

// Up to 64 rows of one expert. src/engine/fused/experts.rs writes these.
struct Group {
    device const uint* weights;  // [outputs][inputs]; candle keeps all its buffers resident
    uint first_row, rows;
};

// A threadgroup takes one group and 128 outputs, and a SIMD-group 32 of those. Inputs are a multiple of 64.
kernel void grouped_product(device const Group* groups, device const uint* x, device uint* out, constant uint& inputs,
                            POSITION) {
    constexpr uint ROWS = 64, COLUMNS = 128, DEPTH = 32;
    SHARED float row_tile[ROWS * DEPTH];
    SHARED float weight_tile[COLUMNS * DEPTH];
    device const uint* weights = groups[block.x].weights;
    const uint first_row = groups[block.x].first_row, rows = groups[block.x].rows;
    const uint words = inputs / 2, lane = me.x % LANES, own = me.x / LANES * 32;

    simdgroup_float8x8 sums[ROWS / 8][4];
    for (uint m = 0; m < ROWS / 8; m++) {
        for (uint n = 0; n < 4; n++) sums[m][n] = make_filled_simdgroup_matrix<float, 8>(0.0f);
    }
    for (uint start = 0; start < words; start += DEPTH / 2) {
        for (uint index = me.x; index < COLUMNS * DEPTH / 2; index += size.x) {
            uint line = index / (DEPTH / 2), word = start + index % (DEPTH / 2);
            uint pair = weights[size_t(block.y * COLUMNS + line) * words + word];
            weight_tile[2 * index] = low(pair);
            weight_tile[2 * index + 1] = high(pair);
            if (line >= ROWS) continue;
            pair = line < rows ? x[size_t(first_row + line) * words + word] : 0u;
            row_tile[2 * index] = low(pair);
            row_tile[2 * index + 1] = high(pair);
        }
        await_block();
        for (uint k = 0; k < DEPTH; k += 8) {
            simdgroup_float8x8 a, b[4];
            for (uint n = 0; n < 4; n++) simdgroup_load(b[n], weight_tile + (own + 8 * n) * DEPTH + k, DEPTH, 0, true);
            for (uint m = 0; m < ROWS / 8; m++) {
                if (8 * m >= rows) continue;
                simdgroup_load(a, row_tile + 8 * m * DEPTH + k, DEPTH, 0, false);
                for (uint n = 0; n < 4; n++) simdgroup_multiply_accumulate(sums[m][n], a, b[n], sums[m][n]);
            }
        }
        await_block();
    }

    // Which lane holds which sum is not documented, so they leave through memory, [8][32] at a time.
    threadgroup float* done = weight_tile + 8 * own;
    for (uint m = 0; m < ROWS / 8; m++) {
        if (8 * m >= rows) continue;
        for (uint n = 0; n < 4; n++) simdgroup_store(sums[m][n], done + 8 * n, 32);
        await_lanes();
        for (uint index = lane; index < 8 * 16; index += LANES) {
            uint row = 8 * m + index / 16;
            size_t first = ((size_t(first_row + row) * blocks.y + block.y) * COLUMNS + own) / 2;
            if (row < rows) out[first + index % 16] = pair_of(done[2 * index], done[2 * index + 1]);
        }
        await_lanes();
    }
}
