// Samples a token from a row of logits, or gathers log-probabilities, as src/engine/backend/sampler.rs does.

// src/engine/backend/gpu/output.rs writes one request for each row of logits.
struct OutputRequest {
    uint samples;              // If this is 0, the kernel gathers log-probabilities and does not sample.
    uint first_token, tokens;  // This range of `all_tokens` has the tokens to penalise, or to gather.
    uint first_result;
    uint top_k;  // A value of 0 keeps all tokens.
    float top_p, temperature, penalty, draw;
};

// In the radix selection, each thread handles one value of a digit.
constant constexpr uint DIGIT_BITS = 8;
constant constexpr uint SAMPLING_THREADS = 1 << DIGIT_BITS;
constant constexpr uint SMALLEST_NORMAL_BITS = 0x00800000;

// Returns the sum of the weights from `threshold` up, among every `stride`th token from `first` up to `end`.
inline float kept_mass(device const float* weights, float threshold, uint first, uint end, uint stride) {
    float sum = 0.0f;
    for (uint token = first; token < end; token += stride) sum += weights[token] >= threshold ? weights[token] : 0.0f;
    return sum;
}

// A location names the thread whose share holds a point, and the distance into that share.
struct Location {
    uint owner;
    float point;
};

// Lays the threads' shares end to end, and finds the one that holds `point`, or else the last that is not empty.
inline Location locate(Block all, float share, float point) {
    float before = simd_prefix_exclusive_sum(share);
    const float simd_value = simd_sum(share);
    if (all.tid % LANES == 0) all.simd_values[all.tid / LANES] = simd_value;
    await_block();
    for (uint at = 0; at < all.tid / LANES; at++) before += all.simd_values[at];
    await_block();
    Location found;
    found.owner = uint(block_max(all, share > 0.0f && before <= point ? float(all.tid) : 0.0f));
    found.point = block_max(all, all.tid == found.owner ? point - before : 0.0f);
    return found;
}

// Returns the weight that lies at `point` when those from `threshold` up are laid end to end, largest first. With
// `by_count`, each has a length of 1. Positive floats sort in the order of their bits, so this is a radix selection.
//
// A weight is at most 1, so its key leaves out its top two bits, and the first digit holds the whole exponent.
// The weights of a digit thus share an exponent. So their significands are summed as integers, in two halves, and
// the result does not depend on the order of the threads.
inline float weight_at(Block all, threadgroup atomic_uint* high_halves, threadgroup atomic_uint* low_halves,
                       device const float* weights, uint vocab, float threshold, float point, bool by_count) {
    const uint thread_digit = SAMPLING_THREADS - 1 - all.tid;
    uint prefix = 0;
    for (uint known = DIGIT_BITS; known <= 32; known += DIGIT_BITS) {
        const uint shift = 32 - known;
        set_counter(high_halves + thread_digit, 0);
        set_counter(low_halves + thread_digit, 0);
        await_block();
        for (uint token = all.tid; token < vocab; token += SAMPLING_THREADS) {
            const float weight = weights[token];
            const uint bits = as_type<uint>(weight), digits = (bits << 2) >> shift, digit = digits % SAMPLING_THREADS;
            if (weight < threshold || (digits >> DIGIT_BITS) != prefix) continue;
            fetch_and_add(low_halves + digit, by_count ? 1u : (bits & 0xfffu));
            if (!by_count) fetch_and_add(high_halves + digit, ((bits >> 12) & 0x7ffu) | 0x800u);
        }
        await_block();
        const uint thread_key = ((prefix << DIGIT_BITS) | thread_digit) << shift;
        const float power = as_type<float>((thread_key >> 2) & 0x7f800000u);
        const float sum =
            float(read_counter(high_halves + thread_digit)) * 4096.0f + float(read_counter(low_halves + thread_digit));
        const Location found = locate(all, by_count ? sum : sum / 8388608.0f * power, point);
        prefix = (prefix << DIGIT_BITS) | (SAMPLING_THREADS - 1 - found.owner);
        point = found.point;
    }
    return as_type<float>(prefix >> 2);
}

// Returns the token at the fraction `draw` of the way through the weights from `threshold` up. Each SIMD-group sums a
// span of the vocabulary. The threads then divide the span that holds the token among them, until one token is left.
inline uint pick(Block all, device const float* weights, uint vocab, float threshold, float draw) {
    const uint simds = SAMPLING_THREADS / LANES, lane = all.tid % LANES;
    uint span = (vocab + simds - 1) / simds, start = all.tid / LANES * span;
    const float span_mass = simd_sum(kept_mass(weights, threshold, start + lane, min(start + span, vocab), LANES));
    const float share = lane == 0 ? span_mass : 0.0f;
    Location found = locate(all, share, draw * block_sum(all, share));
    uint first = found.owner / LANES * span, end = vocab;
    while (span > 1) {
        end = min(first + span, end);
        span = (span + SAMPLING_THREADS - 1) / SAMPLING_THREADS;
        start = first + all.tid * span;
        found = locate(all, kept_mass(weights, threshold, start, min(start + span, end), 1), found.point);
        first += found.owner * span;
    }
    return first;
}

// Each threadgroup handles one row of logits, and overwrites it. A row's results are whether its logits were finite,
// and then its token or its log-probabilities. A vocabulary has at most 2^20 tokens, so a float holds any token's id.
kernel void read_logits(device float* logits, device const OutputRequest* requests, device const uint* all_tokens,
                        device float* all_results, constant uint& vocab, POSITION) {
    SHARED float simd_values[LANES];
    SHARED atomic_uint high_halves[SAMPLING_THREADS];
    SHARED atomic_uint low_halves[SAMPLING_THREADS];
    const Block all = {simd_values, tid.x, size.x};
    const OutputRequest request = requests[block.x];
    device const uint* tokens = all_tokens + request.first_token;
    device float* row = logits + size_t(block.x) * vocab;
    device float* results = all_results + request.first_result;
    for (uint at = tid.x; request.samples != 0 && at < request.tokens; at += SAMPLING_THREADS) {
        float logit = row[tokens[at]];
        row[tokens[at]] = logit < 0.0f ? logit * request.penalty : logit / request.penalty;
    }
    await_block();

    float max_logit = -INFINITY, non_finite = 0.0f;
    for (uint token = tid.x; token < vocab; token += SAMPLING_THREADS) {
        max_logit = fmax(max_logit, row[token]);
        if (!isfinite(row[token])) non_finite = 1.0f;
    }
    max_logit = block_max(all, max_logit);
    non_finite = block_max(all, non_finite);
    if (tid.x == 0) results[0] = 1.0f - non_finite;
    if (non_finite > 0.0f) return;

    if (request.samples == 0) {
        float total = 0.0f;
        for (uint token = tid.x; token < vocab; token += SAMPLING_THREADS) total += exp(row[token] - max_logit);
        total = block_sum(all, total);
        for (uint at = tid.x; at < request.tokens; at += SAMPLING_THREADS) {
            results[1 + at] = row[tokens[at]] - max_logit - log(total);
        }
        return;
    }
    float from_end = 0.0f;
    for (uint token = tid.x; token < vocab; token += SAMPLING_THREADS) {
        if (row[token] == max_logit) from_end = fmax(from_end, float(vocab - token));
        if (request.temperature > 0.0f) row[token] = exp((row[token] - max_logit) / request.temperature);
    }
    uint chosen = vocab - uint(block_max(all, from_end));
    if (request.temperature > 0.0f) {
        float threshold = as_type<float>(uint(SMALLEST_NORMAL_BITS));
        if (request.top_k > 0) {
            threshold = weight_at(all, high_halves, low_halves, row, vocab, threshold, float(request.top_k - 1), true);
        }
        if (request.top_p < 1.0f) {
            const float mass = block_sum(all, kept_mass(row, threshold, tid.x, vocab, SAMPLING_THREADS));
            // Tokens under this threshold weigh less than 1 - top_p together, so none is in the nucleus.
            threshold = fmin(fmax(threshold, 0.5f * mass * (1.0f - request.top_p) / float(vocab)), 1.0f);
            // The nucleus ends with the weight that reaches top_p, so the point is the float just short of that.
            const float wanted = request.top_p * mass;
            const float point = wanted > 0.0f ? as_type<float>(as_type<uint>(wanted) - 1u) : 0.0f;
            threshold = weight_at(all, high_halves, low_halves, row, vocab, threshold, point, false);
        }
        chosen = pick(all, row, vocab, threshold, request.draw);
    }
    if (tid.x == 0) results[1] = float(chosen);
}
