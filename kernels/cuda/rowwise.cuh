// Operations on one token's activations. Rows are `pairs` words of two bf16 values.
#pragma once

// sum = x + delta, and out = its RMS norm. Unless it `adds`, only the norm of x. A block a row.
KERNEL add_norm(const u32* x, const u32* delta, const u32* weight, u32* sum, u32* out, u32 adds, u32 pairs,
                float epsilon) {
    size_t row = size_t(blockIdx.x) * pairs;
    float squares = 0;
    for (u32 at = threadIdx.x; at < pairs; at += blockDim.x) {
        u32 value = x[row + at];
        if (adds) {
            u32 more = delta[row + at];
            value = sum[row + at] = pack(low(value) + low(more), high(value) + high(more));
        }
        squares += low(value) * low(value) + high(value) * high(value);
    }
    float scale = 1.0f / sqrtf(over_block(squares, Sum()) / (2 * pairs) + epsilon);
    for (u32 at = threadIdx.x; at < pairs; at += blockDim.x) {
        u32 value = (adds ? sum : x)[row + at];
        out[row + at] = pack(low(value) * scale * low(weight[at]), high(value) * scale * high(weight[at]));
    }
}

// out = g · sigmoid(a·g + b·g³) · up, where each row of x is its gates and then its ups.
KERNEL gate(const u32* x, u32* out, u32 pairs, float a, float b) {
    size_t row = size_t(blockIdx.x) * pairs;
    auto open = [=](float g) { return g / (1.0f + expf(-g * (a + b * g * g))); };
    for (u32 at = blockIdx.y * blockDim.x + threadIdx.x; at < pairs; at += gridDim.y * blockDim.x) {
        u32 gates = x[2 * row + at], ups = x[2 * row + pairs + at];
        out[row + at] = pack(open(low(gates)) * low(ups), open(high(gates)) * high(ups));
    }
}
