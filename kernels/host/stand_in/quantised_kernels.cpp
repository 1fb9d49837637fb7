// These plain loops replace candle's kernels for quantised weights. A product is two launches: the first rounds the
// activations to 8 bits in a scratch buffer, and the second multiplies. Only these loops read that buffer, so it has
// the same size as candle's but a different layout.

#include <algorithm>
#include <cmath>
#include <numeric>
#include <regex>

#include "kernel.hpp"

namespace stand_in {
namespace {

struct WeightFormat {
    const char* name;
    int ggml_type;
    size_t block_weights, block_bytes;
};

// These are in the order of `Format` in kernels/cuda/quantised.cuh, which has bf16 before them.
constexpr WeightFormat FORMATS[] = {
    {"q8_0", 8, 32, 34},    {"q4_0", 2, 32, 18},    {"q4_1", 3, 32, 20},    {"q5_0", 6, 32, 22},
    {"q5_1", 7, 32, 24},    {"q2_k", 10, 256, 84},  {"q3_k", 11, 256, 110}, {"q4_k", 12, 256, 144},
    {"q5_k", 13, 256, 176}, {"q6_k", 14, 256, 210},
};

unsigned format_code(const WeightFormat& format) { return &format - FORMATS + 1; }

// Takes a format's name, or its number in ggml.
const WeightFormat& find_format(const std::string& text) {
    for (const WeightFormat& format : FORMATS) {
        if (strcasecmp(text.c_str(), format.name) == 0 || text == std::to_string(format.ggml_type)) return format;
    }
    throw Fault{"the stand-in has no format " + text, CUDA_ERROR_NOT_SUPPORTED};
}

constexpr size_t BLOCK = 32;

struct ActivationBlock {
    float scale;
    int8_t levels[BLOCK];
};

void round_activations(const float* x, size_t count, ActivationBlock* to) {
    check_access(x, count * sizeof *x);
    check_access(to, count / BLOCK * sizeof *to);
    for (const float* end = x + count; x < end; x += BLOCK, to++) {
        float max_magnitude = 0;
        for (size_t at = 0; at < BLOCK; at++) {
            if (std::isnan(x[at]) || std::abs(x[at]) > max_magnitude) max_magnitude = std::abs(x[at]);
        }
        to->scale = max_magnitude / 127;
        for (size_t at = 0; at < BLOCK; at++) to->levels[at] = max_magnitude > 0 ? std::lround(x[at] / to->scale) : 0;
    }
}

// `weights` is [outputs, inputs], `x` is [rows, inputs], and `out` has a row every `out_stride` values.
void multiply(const WeightFormat& format, const char* weights, const ActivationBlock* x, float* out, size_t inputs,
              size_t outputs, size_t rows, size_t out_stride) {
    const size_t row_bytes = inputs / format.block_weights * format.block_bytes;
    check_access(weights, outputs * row_bytes);
    check_access(out, ((rows - 1) * out_stride + outputs) * sizeof *out);
    std::vector<float> wide(inputs);
    for (size_t output = 0; output < outputs; output++) {
        dequantise_row(format_code(format), weights + output * row_bytes, inputs, wide.data());
        const ActivationBlock* block = x;
        for (size_t row = 0; row < rows; row++) {
            float sums[BLOCK] = {};
            for (size_t first = 0; first < inputs; first += BLOCK, block++) {
                for (size_t at = 0; at < BLOCK; at++) sums[at] += wide[first + at] * block->levels[at] * block->scale;
            }
            out[row * out_stride + output] = std::accumulate(sums, sums + BLOCK, 0.0f);
        }
    }
}

Kernel lookup(const WeightFormat& format) {
    return kernel_of([&format](const Launch& launch, const char* table, const uint32_t* ids, float* out, int64_t width,
                               size_t row_bytes) {
        for (size_t row = 0; row < launch.grid[0]; row++) {
            check_access(table + ids[row] * row_bytes, row_bytes);
            dequantise_row(format_code(format), table + ids[row] * row_bytes, width, out + row * width);
        }
    });
}

void round_few_rows(const Launch& launch, const float* x, ActivationBlock* to, int inputs) {
    round_activations(x, size_t(launch.grid[1]) * inputs, to);
}

Kernel multiply_few_rows(const WeightFormat& format, size_t rows) {
    return kernel_of([&format, rows](const Launch&, const char* weights, const ActivationBlock* x, float* out,
                                     int inputs, int outputs, int, int out_stride) {
        multiply(format, weights, x, out, inputs, outputs, rows, out_stride);
    });
}

void round_many_rows(const Launch& launch, const float* x, const int*, ActivationBlock* to, int64_t inputs) {
    round_activations(x, launch.grid[0] * inputs, to);
}

Kernel multiply_many_rows(const WeightFormat& format) {
    return kernel_of([&format](const Launch&, const char* weights, const ActivationBlock* x, const int*, const int*,
                               float* out, float*, int inputs, int outputs, int rows, int, int, int out_stride) {
        multiply(format, weights, x, out, inputs, outputs, rows, out_stride);
    });
}

}  // namespace

// The products' loops leave out parameters at the end that they do not need. Templates have mangled names.
std::optional<Kernel> quantised_kernel(const std::string& name) {
    std::smatch parts;
    auto is = [&](const char* pattern) { return std::regex_match(name, parts, std::regex(pattern)); };
    if (is("get_rows_(q.*)")) return lookup(find_format(parts[1]));
    if (is("mmvq_gguf_quantize_q8_1_f32")) return kernel_of(round_few_rows);
    if (is("mmvq_gguf_(q.*)_f32_plain_cuda(.)")) return multiply_few_rows(find_format(parts[1]), std::stoi(parts[2]));
    if (is("_Z.*17quantize_mmq_q8_1I.*")) return kernel_of(round_many_rows);
    if (is("_Z.*9mul_mat_qIL9ggml_type(\\d+)E.*")) return multiply_many_rows(find_format(parts[1]));
    // This one adds up partial sums, and the loop above leaves none.
    if (is("_Z.*24mul_mat_q_stream_k_fixupI.*")) return kernel_of([](const Launch&) {});
    return std::nullopt;
}

}  // namespace stand_in
