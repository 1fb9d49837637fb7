// Sends tokens to their experts, and sums what comes back. A slot is one choice of one token:
// token * chosen + rank.

constant constexpr uint MAX_EXPERTS = 1024;

// Each slot's expert and weight, best first. Of equal scores the earlier expert wins. A SIMD-group takes a token.
kernel void route_tokens(device const float* all_scores, device uint* all_choices, device float* all_weights,
                         constant uint& experts, constant uint& chosen, constant uint& renormalise, POSITION) {
    device const float* scores = all_scores + size_t(block.x) * experts;
    device uint* choices = all_choices + size_t(block.x) * chosen;
    device float* weights = all_weights + size_t(block.x) * chosen;
    float peak = 0.0f, of_chosen = 0.0f, last_score = INFINITY;
    uint last_expert = 0;
    for (uint rank = 0; rank < chosen; rank++) {
        float best = -INFINITY, from_end = 1.0f;
        for (uint expert = me.x; expert < experts; expert += LANES) {
            const float score = scores[expert];
            const bool is_left = rank == 0 || score < last_score || (score == last_score && expert > last_expert);
            if (is_left && score > best) {
                best = score;
                from_end = float(experts - expert);
            }
        }
        last_score = simd_max(best);
        last_expert = experts - uint(simd_max(best == last_score ? from_end : 1.0f));
        if (rank == 0) peak = last_score;
        const float weight = exp(last_score - peak);
        of_chosen += weight;
        if (me.x == 0) {
            choices[rank] = last_expert;
            weights[rank] = weight;
        }
    }
    float of_all = 0.0f;
    for (uint expert = me.x; expert < experts; expert += LANES) of_all += exp(scores[expert] - peak);
    of_all = simd_sum(of_all);
    // A score that is NaN leaves valid experts, and weights that carry the NaN on.
    const float total = renormalise != 0 && !isnan(of_all) ? of_chosen : of_all;
    for (uint rank = 0; me.x == 0 && rank < chosen; rank++) weights[rank] /= total;
}

// Sorts the slots by expert into `order`, and cuts each expert's run into tiles. Tiles that are left over get no
// rows. One threadgroup does it all. The order within a run varies, but no slot's product depends on its neighbours.
kernel void sort_slots(device const uint* choices, device uint* order, device Tile* tiles, constant uint& slots,
                       constant uint& experts, constant uint& tile_rows, constant uint& max_tiles, POSITION) {
    SHARED atomic_uint counts[MAX_EXPERTS];
    SHARED atomic_uint next_place[MAX_EXPERTS];
    for (uint expert = me.x; expert < experts; expert += size.x) set_counter(counts + expert, 0);
    for (uint tile = me.x; tile < max_tiles; tile += size.x) tiles[tile].rows = 0;
    await_block();
    for (uint slot = me.x; slot < slots; slot += size.x) fetch_and_add(counts + choices[slot], 1);
    await_block();
    for (uint expert = me.x; expert < experts; expert += size.x) {
        uint start = 0, tile = 0;
        for (uint earlier = 0; earlier < expert; earlier++) {
            const uint count = read_counter(counts + earlier);
            start += count;
            tile += (count + tile_rows - 1) / tile_rows;
        }
        set_counter(next_place + expert, start);
        const uint end = start + read_counter(counts + expert);
        for (uint first = start; first < end; first += tile_rows, tile++) {
            tiles[tile].expert = expert;
            tiles[tile].first = first;
            tiles[tile].rows = min(uint(tile_rows), end - first);
        }
    }
    await_block();
    for (uint slot = me.x; slot < slots; slot += size.x) order[fetch_and_add(next_place + choices[slot], 1)] = slot;
}

// The weighted sum of each token's slots, rank by rank. A token's threads take its words in turn.
kernel void sum_slots(device const uint* by_slot, device const float* weights, device uint* out, constant uint& chosen,
                      constant uint& width, POSITION) {
    const uint pairs = width / 2;
    const size_t token = block.x;
    for (uint at = block.y * size.x + me.x; at < pairs; at += blocks.y * size.x) {
        float first = 0.0f, second = 0.0f;
        for (size_t slot = token * chosen; slot < (token + 1) * chosen; slot++) {
            const uint pair = by_slot[slot * pairs + at];
            first += weights[slot] * low(pair);
            second += weights[slot] * high(pair);
        }
        out[token * pairs + at] = pair_of(first, second);
    }
}
