// Samples a token from a row of logits, or gathers log-probabilities, as src/engine/sampler.rs does.

// src/engine/fused/reading.rs writes one for each row.
struct Wish {
    uint samples;              // else it gathers
    uint first_token, tokens;  // the tokens to penalise, or to gather
    uint first_result;
    uint top_k;  // 0 keeps all
    float top_p, temperature, penalty, draw;
};

// A thread stands for one value of a digit.
constant constexpr uint DIGIT_BITS = 8;
constant constexpr uint READING_THREADS = 1 << DIGIT_BITS;
constant constexpr uint SMALLEST_NORMAL_BITS = 0x00800000;

// The sum of the weights from `least` up, among every `stride`th token from `first` up to `end`.
inline float kept_mass(device const float* weights, float least, uint first, uint end, uint stride) {
    float sum = 0.0f;
    for (uint token = first; token < end; token += stride) sum += weights[token] >= least ? weights[token] : 0.0f;
    return sum;
}

// The thread whose share holds a point, and the distance into that share.
struct Location {
    uint owner;
    float point;
};

// Lays the threads' shares end to end, and finds the one that holds `point`, or else the last that is not empty.
inline Location locate(Block all, float share, float point) {
    float before = simd_prefix_exclusive_sum(share);
    const float of_own_simd = simd_sum(share);
    if (all.own % LANES == 0) all.of_simd[all.own / LANES] = of_own_simd;
    await_block();
    for (uint at = 0; at < all.own / LANES; at++) before += all.of_simd[at];
    await_block();
    Location found;
    found.owner = uint(block_max(all, share > 0.0f && before <= point ? float(all.own) : 0.0f));
    found.point = block_max(all, all.own == found.owner ? point - before : 0.0f);
    return found;
}

// The weight that lies at `point` when those from `least` up are laid end to end, largest first. If it `counts`,
// each has a length of 1. Positive floats are in the order of their bits, so this is a radix selection.
//
// A weight is at most 1, so its key leaves out its top two bits, and the first digit holds the whole exponent.
// The weights of a digit thus share an exponent. So their significands are summed as integers, in two halves, and
// the result does not depend on the order of the threads.
inline float weight_at(Block all, threadgroup atomic_uint* high_halves, threadgroup atomic_uint* low_halves,
                       device const float* weights, uint vocab, float least, float point, bool counts) {
    const uint own_digit = READING_THREADS - 1 - all.own;
    uint prefix = 0;
    for (uint known = DIGIT_BITS; known <= 32; known += DIGIT_BITS) {
        const uint shift = 32 - known;
        set_counter(high_halves + own_digit, 0);
        set_counter(low_halves + own_digit, 0);
        await_block();
        for (uint token = all.own; token < vocab; token += READING_THREADS) {
            const float weight = weights[token];
            const uint bits = as_type<uint>(weight), digits = (bits << 2) >> shift, digit = digits % READING_THREADS;
            if (weight < least || (digits >> DIGIT_BITS) != prefix) continue;
            fetch_and_add(low_halves + digit, counts ? 1u : (bits & 0xfffu));
            if (!counts) fetch_and_add(high_halves + digit, ((bits >> 12) & 0x7ffu) | 0x800u);
        }
        await_block();
        const uint own_key = ((prefix << DIGIT_BITS) | own_digit) << shift;
        const float power = as_type<float>((own_key >> 2) & 0x7f800000u);
        const float sum =
            float(read_counter(high_halves + own_digit)) * 4096.0f + float(read_counter(low_halves + own_digit));
        const Location found = locate(all, counts ? sum : sum / 8388608.0f * power, point);
        prefix = (prefix << DIGIT_BITS) | (READING_THREADS - 1 - found.owner);
        point = found.point;
    }
    return as_type<float>(prefix >> 2);
}

// The token at `draw` of the way through the weights from `least` up. Each SIMD-group sums a stretch of the
// vocabulary. The threads then divide the stretch that holds the token among them, until one token is left.
inline uint pick(Block all, device const float* weights, uint vocab, float least, float draw) {
    const uint simds = READING_THREADS / LANES, lane = all.own % LANES;
    uint stretch = (vocab + simds - 1) / simds, start = all.own / LANES * stretch;
    const float of_stretch = simd_sum(kept_mass(weights, least, start + lane, min(start + stretch, vocab), LANES));
    const float share = lane == 0 ? of_stretch : 0.0f;
    Location found = locate(all, share, draw * block_sum(all, share));
    uint first = found.owner / LANES * stretch, end = vocab;
    while (stretch > 1) {
        end = min(first + stretch, end);
        stretch = (stretch + READING_THREADS - 1) / READING_THREADS;
        start = first + all.own * stretch;
        found = locate(all, kept_mass(weights, least, start, min(start + stretch, end), 1), found.point);
        first += found.owner * stretch;
    }
    return first;
}

// A threadgroup a row, which it overwrites. A row's results are whether its logits were finite, and then
// its token or its log-probabilities. A vocabulary has at most 2^20 tokens, so floats count them exactly.
kernel void read_logits(device float* logits, device const Wish* wishes, device const uint* all_tokens,
                        device float* all_results, constant uint& vocab, POSITION) {
    SHARED float of_simd[LANES];
    SHARED atomic_uint high_halves[READING_THREADS];
    SHARED atomic_uint low_halves[READING_THREADS];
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
        if (wish.top_k > 0) {
            least = weight_at(all, high_halves, low_halves, row, vocab, least, float(wish.top_k - 1), true);
        }
        if (wish.top_p < 1.0f) {
            const float mass = block_sum(all, kept_mass(row, least, me.x, vocab, READING_THREADS));
            // Tokens under this weigh less than 1 - top_p together, so none is in the nucleus.
            least = fmin(fmax(least, 0.5f * mass * (1.0f - wish.top_p) / float(vocab)), 1.0f);
            // The nucleus ends with the weight that reaches top_p, so the point is the float just short of that.
            const float wanted = wish.top_p * mass;
            const float point = wanted > 0.0f ? as_type<float>(as_type<uint>(wanted) - 1u) : 0.0f;
            least = weight_at(all, high_halves, low_halves, row, vocab, least, point, false);
        }
        chosen = pick(all, row, vocab, least, wish.draw);
    }
    if (me.x == 0) results[1] = float(chosen);
}
