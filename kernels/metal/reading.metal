// Samples a token from a row of logits, or gathers log-probabilities, as src/engine/sampler.rs does.

// src/engine/fused/reading.rs writes one for each row.
struct Wish {
    uint samples;              // else it gathers
    uint first_token, tokens;  // the tokens to penalise, or to gather
    uint first_result;
    uint top_k;  // 0 keeps all
    float top_p, temperature, penalty, draw;
};

constant constexpr uint READING_THREADS = 256;
constant constexpr uint SMALLEST_NORMAL_BITS = 0x00800000;
constant constexpr uint ONE_BITS = 0x3f800000;

// The sum of the weights from `least` up, or their number.
inline float sum_from(Block all, device const float* weights, uint vocab, float least, bool counts) {
    float sum = 0.0f;
    for (uint token = all.own; token < vocab; token += READING_THREADS) {
        if (weights[token] >= least) sum += counts ? 1.0f : weights[token];
    }
    return block_sum(all, sum);
}

// The highest bound, from `least` up to 1, that leaves a sum of `wanted`. Positive floats are in the
// order of their bits, so this bisects those and needs no sort.
inline float raised(Block all, device const float* weights, uint vocab, float least, float wanted, bool counts) {
    uint enough = as_type<uint>(least), too_high = ONE_BITS + 1;
    while (too_high - enough > 1) {
        uint middle = enough + (too_high - enough) / 2;
        if (sum_from(all, weights, vocab, as_type<float>(middle), counts) >= wanted) {
            enough = middle;
        } else {
            too_high = middle;
        }
    }
    return as_type<float>(enough);
}

// The token at `draw` of the way through the weights from `least` up. Only thread 0 gets it.
inline uint drawn(Block all, threadgroup float* of_stretch, device const float* weights, uint vocab, float least,
                  float draw, uint fallback) {
    const uint stretch = (vocab + READING_THREADS - 1) / READING_THREADS, end = min(vocab, (all.own + 1) * stretch);
    float own = 0.0f;
    for (uint token = all.own * stretch; token < end; token++) {
        if (weights[token] >= least) own += weights[token];
    }
    of_stretch[all.own] = own;
    float point = draw * block_sum(all, own);
    if (all.own > 0) return fallback;

    uint first = 0;
    while (first < READING_THREADS && point >= of_stretch[first]) point -= of_stretch[first++];
    for (uint token = first * stretch; token < vocab; token++) {
        if (weights[token] >= least) point -= weights[token];
        if (point < 0.0f) return token;
    }
    return fallback;
}

// A threadgroup a row, which it overwrites. A row's results are whether its logits were finite, and then
// its token or its log-probabilities. Floats count tokens exactly, as a vocabulary has under 2^24.
kernel void read_logits(device float* logits, device const Wish* wishes, device const uint* all_tokens,
                        device float* all_results, constant uint& vocab, POSITION) {
    SHARED float of_simd[LANES];
    SHARED float of_stretch[READING_THREADS];
    const Block all = {of_simd, me.x, size.x};
    const Wish wish = wishes[block.x];
    device const uint* tokens = all_tokens + wish.first_token;
    device float* row = logits + size_t(block.x) * vocab;
    device float* results = all_results + wish.first_result;
    for (uint at = me.x; wish.samples != 0 && at < wish.tokens; at += READING_THREADS) {
        float logit = row[tokens[at]];
        row[tokens[at]] = logit < 0.0f ? logit * wish.penalty : logit / wish.penalty;
    }
    await_block();

    float peak = -INFINITY, spoilt = 0.0f;
    for (uint token = me.x; token < vocab; token += READING_THREADS) {
        peak = fmax(peak, row[token]);
        if (!isfinite(row[token])) spoilt = 1.0f;
    }
    peak = block_max(all, peak);
    spoilt = block_max(all, spoilt);
    if (me.x == 0) results[0] = 1.0f - spoilt;
    if (spoilt > 0.0f) return;

    if (wish.samples == 0) {
        float total = 0.0f;
        for (uint token = me.x; token < vocab; token += READING_THREADS) total += exp(row[token] - peak);
        total = block_sum(all, total);
        for (uint at = me.x; at < wish.tokens; at += READING_THREADS) {
            results[1 + at] = row[tokens[at]] - peak - log(total);
        }
        return;
    }
    float from_end = 0.0f;
    for (uint token = me.x; token < vocab; token += READING_THREADS) {
        if (row[token] == peak) from_end = fmax(from_end, float(vocab - token));
        if (wish.temperature > 0.0f) row[token] = exp((row[token] - peak) / wish.temperature);
    }
    uint chosen = vocab - uint(block_max(all, from_end));
    if (wish.temperature > 0.0f) {
        float least = as_type<float>(uint(SMALLEST_NORMAL_BITS));
        if (wish.top_k > 0) least = raised(all, row, vocab, least, float(wish.top_k), true);
        if (wish.top_p < 1.0f) {
            least = raised(all, row, vocab, least, wish.top_p * sum_from(all, row, vocab, least, false), false);
        }
        chosen = drawn(all, of_stretch, row, vocab, least, wish.draw, chosen);
    }
    if (me.x == 0) results[1] = float(chosen);
}
