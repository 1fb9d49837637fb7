// Samples a token from a row of logits, or gathers log-probabilities, as src/engine/backend/sampler.rs does.
#pragma once

// src/engine/backend/gpu/output.rs writes one request for each row of logits.
struct OutputRequest {
    u32 samples;  // If this is 0, the kernel gathers log-probabilities and does not sample.
    u32 first_token, tokens;  // This range of `all_tokens` has the tokens to penalise, or to gather.
    u32 first_result;
    u32 top_k;  // A value of 0 keeps all tokens.
    float top_p, temperature, penalty, draw;
};

// In the radix selection, each thread handles one value of a digit. Three digits cover the bits of any weight up to 1.
constexpr u32 DIGIT_BITS = 10, SAMPLING_THREADS = 1 << DIGIT_BITS;
constexpr u32 SMALLEST_NORMAL_BITS = 0x00800000;

// Calls `visit(token, value)` for this thread's share of a row. Loads come first, so that several are in flight.
template <class Visit>
__device__ inline void for_each_token(const float* row, u32 vocab, Visit visit) {
    constexpr u32 IN_FLIGHT = 8;
    for (u32 first = threadIdx.x; first < vocab; first += IN_FLIGHT * SAMPLING_THREADS) {
        float values[IN_FLIGHT];
#pragma unroll
        for (u32 i = 0; i < IN_FLIGHT; i++) values[i] = row[min(first + i * SAMPLING_THREADS, vocab - 1)];
#pragma unroll
        for (u32 i = 0; i < IN_FLIGHT; i++) {
            if (first + i * SAMPLING_THREADS < vocab) visit(first + i * SAMPLING_THREADS, values[i]);
        }
    }
}

// Lays the threads' shares end to end, and finds the thread whose share holds `point`, or else the last with a
// share. `point` becomes the distance into that share.
__device__ inline u32 locate(float share, float& point) {
    __shared__ float warp_values[WARP], remainder;
    float before = 0, total = share;
    for (u32 distance = 1; distance < WARP; distance *= 2) {
        const float other = __shfl_xor_sync(ALL_LANES, total, distance);
        if (threadIdx.x & distance) before += other;
        total += other;
    }
    if (threadIdx.x % WARP == 0) warp_values[threadIdx.x / WARP] = total;
    __syncthreads();
    for (u32 warp = 0; warp < threadIdx.x / WARP; warp++) before += warp_values[warp];
    const u32 found = block_reduce(share > 0 && before <= point ? threadIdx.x : 0u, Max());
    if (threadIdx.x == found) remainder = point - before;
    __syncthreads();
    point = remainder;
    return found;
}

// Returns the weight that lies at `point` when those from `threshold` up are laid end to end, largest first. With
// `by_count`, each has a length of 1. Positive floats sort in the order of their bits, so this is a radix selection.
//
// The weights of a digit share an exponent. So their significands are summed as integers, in two halves, and the
// result does not depend on the order of the threads.
__device__ inline float weight_at(const float* weights, u32 vocab, float threshold, float point, bool by_count) {
    __shared__ u32 high_halves[SAMPLING_THREADS], low_halves[SAMPLING_THREADS];
    u32 prefix = 0;
    for (int shift = 2 * DIGIT_BITS; shift >= 0; shift -= DIGIT_BITS) {
        high_halves[threadIdx.x] = low_halves[threadIdx.x] = 0;
        __syncthreads();
        for_each_token(weights, vocab, [&](u32, float weight) {
            const u32 bits = __float_as_uint(weight), digit = (bits >> shift) % SAMPLING_THREADS;
            if (weight < threshold || bits >> shift >> DIGIT_BITS != prefix) return;
            atomicAdd(&low_halves[digit], by_count ? 1u : bits & 0xfff);
            if (!by_count) atomicAdd(&high_halves[digit], (bits >> 12 & 0x7ff) | 0x800);
        });
        __syncthreads();
        const u32 digit = SAMPLING_THREADS - 1 - threadIdx.x;
        const float power = __uint_as_float((prefix << DIGIT_BITS | digit) << shift & 0x7f800000);
        const float sum = high_halves[digit] * 4096.0f + low_halves[digit];
        prefix = prefix << DIGIT_BITS | (SAMPLING_THREADS - 1 - locate(by_count ? sum : sum / 8388608.0f * power, point));
    }
    return __uint_as_float(prefix);
}

// Returns the token at the fraction `draw` of the way through the weights from `threshold` up. Each warp sums a span
// of the vocabulary, and then each thread sums a part of the span that holds the token.
__device__ inline u32 pick(const float* weights, u32 vocab, float threshold, float draw) {
    auto kept = [&](u32 token) {
        const float weight = weights[min(token, vocab - 1)];
        return token < vocab && weight >= threshold ? weight : 0.0f;
    };
    const u32 part = (vocab + WARP * SAMPLING_THREADS - 1) / (WARP * SAMPLING_THREADS), span = part * SAMPLING_THREADS;
    float sum = 0;
#pragma unroll 8
    for (u32 at = threadIdx.x % WARP; at < span; at += WARP) sum += kept(threadIdx.x / WARP * span + at);
    float point = draw * block_reduce(sum, Sum());
    sum = warp_reduce(sum, Sum());
    u32 first = locate(threadIdx.x % WARP == 0 ? sum : 0.0f, point) / WARP * span;
    sum = 0;
    for (u32 at = 0; at < part; at++) sum += kept(first + threadIdx.x * part + at);
    first += locate(sum, point) * part;
    return first + locate(threadIdx.x < part ? kept(first + threadIdx.x) : 0.0f, point);
}

// Each block handles one row of logits, and overwrites it. A row's results are whether its logits were finite, and
// then its token or its log-probabilities. A vocabulary has at most 2^20 tokens.
KERNEL __launch_bounds__(SAMPLING_THREADS)
    read_logits(float* logits, const OutputRequest* requests, const u32* all_tokens, float* all_results, u32 vocab) {
    const OutputRequest request = requests[blockIdx.x];
    const u32* tokens = all_tokens + request.first_token;
    float* row = logits + size_t(blockIdx.x) * vocab;
    float* results = all_results + request.first_result;
    for (u32 at = threadIdx.x; request.samples && at < request.tokens; at += SAMPLING_THREADS) {
        float& logit = row[tokens[at]];
        logit = logit < 0 ? logit * request.penalty : logit / request.penalty;
    }
    __syncthreads();

    // Zero times anything but a finite number is NaN.
    float best = -INFINITY, zero = 0;
    u32 from_end = 0;
    for_each_token(row, vocab, [&](u32 token, float logit) {
        if (logit > best) best = logit, from_end = vocab - token;
        zero += 0.0f * logit;
    });
    const float max_logit = block_reduce(best, Max());
    const bool finite = block_reduce(zero, Sum()) == 0;
    if (threadIdx.x == 0) results[0] = finite;
    if (!finite) return;

    float mass = 0;
    if (!request.samples) {
        for_each_token(row, vocab, [&](u32, float logit) { mass += expf(logit - max_logit); });
        mass = block_reduce(mass, Sum());
        for (u32 at = threadIdx.x; at < request.tokens; at += SAMPLING_THREADS) {
            results[1 + at] = row[tokens[at]] - max_logit - logf(mass);
        }
        return;
    }
    u32 token = vocab - block_reduce(best == max_logit ? from_end : 0u, Max());
    if (request.temperature > 0) {
        for_each_token(row, vocab, [&](u32 at, float logit) {
            mass += row[at] = expf((logit - max_logit) / request.temperature);
        });
        __syncthreads();
        float threshold = __uint_as_float(SMALLEST_NORMAL_BITS);
        if (request.top_k > 0) {
            threshold = weight_at(row, vocab, threshold, request.top_k - 1, true);
            mass = 0;
            for_each_token(row, vocab, [&](u32, float weight) { mass += weight >= threshold ? weight : 0.0f; });
        }
        if (request.top_p < 1) {
            mass = block_reduce(mass, Sum());
            // Tokens under this threshold weigh less than 1 - top_p together, so none is in the nucleus.
            threshold = fminf(fmaxf(threshold, 0.5f * mass * (1 - request.top_p) / vocab), 1.0f);
            // The nucleus ends with the weight that reaches top_p, so the point lies just short of that.
            threshold = weight_at(row, vocab, threshold, nextafterf(request.top_p * mass, 0.0f), false);
        }
        token = pick(row, vocab, threshold, request.draw);
    }
    if (threadIdx.x == 0) results[1] = token;
}
