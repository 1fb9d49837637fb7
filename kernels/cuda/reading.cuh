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

constexpr u32 READING_THREADS = 256;
constexpr u32 SMALLEST_NORMAL_BITS = 0x00800000, ONE_BITS = 0x3f800000;

// The sum of `term(weight)` over the weights from `floor` up.
template <class Term>
__device__ inline float sum_from(const float* weights, u32 vocab, float floor, Term term) {
    float sum = 0;
#pragma unroll 8
    for (u32 token = threadIdx.x; token < vocab; token += READING_THREADS) {
        sum += weights[token] >= floor ? term(weights[token]) : 0.0f;
    }
    return over_block(sum, Sum());
}

// The highest floor, from `floor` up to 1, that leaves a sum of `wanted`. Positive floats are in the
// order of their bits, so this bisects those and needs no sort.
template <class Term>
__device__ inline float raise_floor(const float* weights, u32 vocab, float floor, float wanted, Term term) {
    u32 enough = __float_as_uint(floor), too_high = ONE_BITS + 1;
    while (too_high - enough > 1) {
        u32 middle = enough + (too_high - enough) / 2;
        (sum_from(weights, vocab, __uint_as_float(middle), term) >= wanted ? enough : too_high) = middle;
    }
    return __uint_as_float(enough);
}

// The token at `draw` of the way through the weights from `floor` up. Only thread 0 gets it.
__device__ inline u32 pick(const float* weights, u32 vocab, float floor, float draw, u32 fallback) {
    __shared__ float of_stretch[READING_THREADS];
    u32 stretch = (vocab + READING_THREADS - 1) / READING_THREADS;
    auto kept = [&](u32 token) { return token < vocab && weights[token] >= floor ? weights[token] : 0.0f; };
    float own = 0;
    for (u32 at = 0; at < stretch; at++) own += kept(threadIdx.x * stretch + at);
    of_stretch[threadIdx.x] = own;
    float point = draw * over_block(own, Sum());
    if (threadIdx.x > 0) return fallback;

    u32 first = 0;
    while (first < READING_THREADS && point >= of_stretch[first]) point -= of_stretch[first++];
    for (u32 token = first * stretch; token < vocab; token++) {
        point -= kept(token);
        if (point < 0) return token;
    }
    return fallback;
}

// A block a row, which it overwrites. A row's results are whether its logits were finite, and then its
// token or its log-probabilities.
KERNEL read_logits(float* logits, const Wish* wishes, const u32* all_tokens, float* all_results, u32 vocab) {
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
    float peak = -INFINITY, zero = 0;
    for (u32 token = threadIdx.x; token < vocab; token += READING_THREADS) {
        peak = fmaxf(peak, row[token]);
        zero += 0.0f * row[token];
    }
    peak = over_block(peak, Largest());
    bool finite = over_block(zero, Sum()) == 0;
    if (threadIdx.x == 0) results[0] = finite;
    if (!finite) return;

    if (!wish.samples) {
        float total = sum_from(row, vocab, -INFINITY, [=](float logit) { return expf(logit - peak); });
        for (u32 at = threadIdx.x; at < wish.tokens; at += READING_THREADS) {
            results[1 + at] = row[tokens[at]] - peak - logf(total);
        }
        return;
    }
    u32 from_end = 0;
    for (u32 token = threadIdx.x; token < vocab; token += READING_THREADS) {
        if (row[token] == peak) from_end = max(from_end, vocab - token);
        if (wish.temperature > 0) row[token] = expf((row[token] - peak) / wish.temperature);
    }
    u32 token = vocab - over_block(from_end, Largest());
    if (wish.temperature > 0) {
        auto itself = [](float weight) { return weight; };
        float floor = __uint_as_float(SMALLEST_NORMAL_BITS);
        if (wish.top_k > 0) floor = raise_floor(row, vocab, floor, wish.top_k, [](float) { return 1.0f; });
        if (wish.top_p < 1) floor = raise_floor(row, vocab, floor, wish.top_p * sum_from(row, vocab, floor, itself), itself);
        token = pick(row, vocab, floor, wish.draw, token);
    }
    // Exact, as a vocabulary has under 2^24 tokens.
    if (threadIdx.x == 0) results[1] = token;
}
