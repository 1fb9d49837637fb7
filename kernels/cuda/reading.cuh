// Samples a token from a row of logits, or gathers log-probabilities, as src/engine/sampler.rs does.
#pragma once

// src/engine/fused/reading.rs writes one for each row.
struct Wish {
    u32 samples;  // else it gathers
    u32 first_token, tokens;  // the tokens to penalise, or to gather
    u32 first_result;
    u32 top_k;  // 0 keeps all
    float top_p, temperature, penalty, draw;
};

// A thread stands for one value of a digit, and three digits spell the bits of any weight up to 1.
constexpr u32 DIGIT_BITS = 10, READING_THREADS = 1 << DIGIT_BITS;
constexpr u32 SMALLEST_NORMAL_BITS = 0x00800000;

// Calls `visit(token, value)` for this thread's share of a row. Loads come first, so that several are in flight.
template <class Visit>
__device__ inline void for_each_token(const float* row, u32 vocab, Visit visit) {
    constexpr u32 IN_FLIGHT = 8;
    for (u32 first = threadIdx.x; first < vocab; first += IN_FLIGHT * READING_THREADS) {
        float values[IN_FLIGHT];
#pragma unroll
        for (u32 i = 0; i < IN_FLIGHT; i++) values[i] = row[min(first + i * READING_THREADS, vocab - 1)];
#pragma unroll
        for (u32 i = 0; i < IN_FLIGHT; i++) {
            if (first + i * READING_THREADS < vocab) visit(first + i * READING_THREADS, values[i]);
        }
    }
}

// Lays the threads' shares end to end, and finds the thread whose share holds `point`, or else the last with a
// share. `point` becomes the distance into that share.
__device__ inline u32 locate(float share, float& point) {
    __shared__ float of_warp[WARP], remainder;
    float before = 0, total = share;
    for (u32 distance = 1; distance < WARP; distance *= 2) {
        const float other = __shfl_xor_sync(ALL_LANES, total, distance);
        if (threadIdx.x & distance) before += other;
        total += other;
    }
    if (threadIdx.x % WARP == 0) of_warp[threadIdx.x / WARP] = total;
    __syncthreads();
    for (u32 warp = 0; warp < threadIdx.x / WARP; warp++) before += of_warp[warp];
    const u32 found = over_block(share > 0 && before <= point ? threadIdx.x : 0u, Largest());
    if (threadIdx.x == found) remainder = point - before;
    __syncthreads();
    point = remainder;
    return found;
}

// The weight that lies at `point` when those from `floor` up are laid end to end, largest first. If it `counts`,
// each has a length of 1. Positive floats are in the order of their bits, so this is a radix selection.
//
// The weights of a digit share an exponent. So their significands are summed as integers, in two halves, and the
// result does not depend on the order of the threads.
__device__ inline float weight_at(const float* weights, u32 vocab, float floor, float point, bool counts) {
    __shared__ u32 high_halves[READING_THREADS], low_halves[READING_THREADS];
    u32 prefix = 0;
    for (int shift = 2 * DIGIT_BITS; shift >= 0; shift -= DIGIT_BITS) {
        high_halves[threadIdx.x] = low_halves[threadIdx.x] = 0;
        __syncthreads();
        for_each_token(weights, vocab, [&](u32, float weight) {
            const u32 bits = __float_as_uint(weight), digit = (bits >> shift) % READING_THREADS;
            if (weight < floor || bits >> shift >> DIGIT_BITS != prefix) return;
            atomicAdd(&low_halves[digit], counts ? 1u : bits & 0xfff);
            if (!counts) atomicAdd(&high_halves[digit], (bits >> 12 & 0x7ff) | 0x800);
        });
        __syncthreads();
        const u32 digit = READING_THREADS - 1 - threadIdx.x;
        const float power = __uint_as_float((prefix << DIGIT_BITS | digit) << shift & 0x7f800000);
        const float sum = high_halves[digit] * 4096.0f + low_halves[digit];
        prefix = prefix << DIGIT_BITS | (READING_THREADS - 1 - locate(counts ? sum : sum / 8388608.0f * power, point));
    }
    return __uint_as_float(prefix);
}

// The token at `draw` of the way through the weights from `floor` up. Each warp sums a stretch of the vocabulary,
// and then each thread a part of the stretch that holds the token.
__device__ inline u32 pick(const float* weights, u32 vocab, float floor, float draw) {
    auto kept = [&](u32 token) {
        const float weight = weights[min(token, vocab - 1)];
        return token < vocab && weight >= floor ? weight : 0.0f;
    };
    const u32 part = (vocab + WARP * READING_THREADS - 1) / (WARP * READING_THREADS), stretch = part * READING_THREADS;
    float sum = 0;
#pragma unroll 8
    for (u32 at = threadIdx.x % WARP; at < stretch; at += WARP) sum += kept(threadIdx.x / WARP * stretch + at);
    float point = draw * over_block(sum, Sum());
    sum = over_lanes(sum, Sum());
    u32 first = locate(threadIdx.x % WARP == 0 ? sum : 0.0f, point) / WARP * stretch;
    sum = 0;
    for (u32 at = 0; at < part; at++) sum += kept(first + threadIdx.x * part + at);
    first += locate(sum, point) * part;
    return first + locate(threadIdx.x < part ? kept(first + threadIdx.x) : 0.0f, point);
}

// A block a row, which it overwrites. A row's results are whether its logits were finite, and then its
// token or its log-probabilities. A vocabulary has at most 2^20 tokens.
KERNEL __launch_bounds__(READING_THREADS)
    read_logits(float* logits, const Wish* wishes, const u32* all_tokens, float* all_results, u32 vocab) {
    const Wish wish = wishes[blockIdx.x];
    const u32* tokens = all_tokens + wish.first_token;
    float* row = logits + size_t(blockIdx.x) * vocab;
    float* results = all_results + wish.first_result;
    for (u32 at = threadIdx.x; wish.samples && at < wish.tokens; at += READING_THREADS) {
        float& logit = row[tokens[at]];
        logit = logit < 0 ? logit * wish.penalty : logit / wish.penalty;
    }
    __syncthreads();

    // Zero times anything but a finite number is NaN.
    float best = -INFINITY, zero = 0;
    u32 from_end = 0;
    for_each_token(row, vocab, [&](u32 token, float logit) {
        if (logit > best) best = logit, from_end = vocab - token;
        zero += 0.0f * logit;
    });
    const float peak = over_block(best, Largest());
    const bool finite = over_block(zero, Sum()) == 0;
    if (threadIdx.x == 0) results[0] = finite;
    if (!finite) return;

    float mass = 0;
    if (!wish.samples) {
        for_each_token(row, vocab, [&](u32, float logit) { mass += expf(logit - peak); });
        mass = over_block(mass, Sum());
        for (u32 at = threadIdx.x; at < wish.tokens; at += READING_THREADS) {
            results[1 + at] = row[tokens[at]] - peak - logf(mass);
        }
        return;
    }
    u32 token = vocab - over_block(best == peak ? from_end : 0u, Largest());
    if (wish.temperature > 0) {
        for_each_token(row, vocab, [&](u32 at, float logit) { mass += row[at] = expf((logit - peak) / wish.temperature); });
        __syncthreads();
        float floor = __uint_as_float(SMALLEST_NORMAL_BITS);
        if (wish.top_k > 0) {
            floor = weight_at(row, vocab, floor, wish.top_k - 1, true);
            mass = 0;
            for_each_token(row, vocab, [&](u32, float weight) { mass += weight >= floor ? weight : 0.0f; });
        }
        if (wish.top_p < 1) {
            mass = over_block(mass, Sum());
            // Tokens under this weigh less than 1 - top_p together, so none is in the nucleus.
            floor = fminf(fmaxf(floor, 0.5f * mass * (1 - wish.top_p) / vocab), 1.0f);
            // The nucleus ends with the weight that reaches top_p, so the point lies just short of that.
            floor = weight_at(row, vocab, floor, nextafterf(wish.top_p * mass, 0.0f), false);
        }
        token = pick(row, vocab, floor, wish.draw);
    }
    if (threadIdx.x == 0) results[1] = token;
}
