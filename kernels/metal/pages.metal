// Writes to the KV pools, which are [slot][KV head][dim].

// Rotates one token's queries and keys, and stores its keys and values in their slot. A threadgroup a token.
// `places` has each token's position and slot. Element i of a head pairs with element i + dim / 2.
kernel void rotate_and_store(device const uint* qkv, device const uint* places, device const float* frequencies,
                             device uint* queries, device uint* keys, device uint* values, constant uint& query_heads,
                             constant uint& kv_heads, constant uint& dim, POSITION) {
    SHARED float sines[128];
    SHARED float cosines[128];
    const size_t token = block.x, slot = places[2 * token + 1];
    for (uint at = me.x; at < dim / 2; at += size.x) {
        float angle = float(places[2 * token]) * frequencies[at];
        sines[at] = sin(angle);
        cosines[at] = cos(angle);
    }
    await_block();

    const uint words = dim / 2, apart = dim / 4;
    device const uint* row = qkv + token * (query_heads + 2 * kv_heads) * words;
    for (uint index = me.x; index < (query_heads + kv_heads) * apart; index += size.x) {
        uint head = index / apart, at = index % apart;
        uint first = row[head * words + at], second = row[head * words + apart + at];
        float s0 = sines[2 * at], c0 = cosines[2 * at], s1 = sines[2 * at + 1], c1 = cosines[2 * at + 1];
        device uint* to = head < query_heads ? queries + (token * query_heads + head) * words
                                             : keys + (slot * kv_heads + head - query_heads) * words;
        to[at] = pair_of(low(first) * c0 - low(second) * s0, high(first) * c1 - high(second) * s1);
        to[apart + at] = pair_of(low(second) * c0 + low(first) * s0, high(second) * c1 + high(first) * s1);
    }
    for (uint at = me.x; at < kv_heads * words; at += size.x) {
        values[slot * kv_heads * words + at] = row[(query_heads + kv_heads) * words + at];
    }
}

// Makes a step's page copies, each a source page, a target page and a number of slots. A copy may read
// what an earlier one wrote, so one thread takes the same word of the same slot through all of them.
kernel void copy_pages(device const uint* copies, constant uint& count, device uint* keys, device uint* values,
                       constant uint& slot_words, POSITION) {
    const uint slot = block.x, word = block.y * size.x + me.x;
    if (word >= slot_words) return;
    for (uint at = 0; at < 3 * count; at += 3) {
        if (slot >= copies[at + 2]) continue;
        size_t from = (size_t(copies[at]) * PAGE + slot) * slot_words + word;
        size_t to = (size_t(copies[at + 1]) * PAGE + slot) * slot_words + word;
        keys[to] = keys[from];
        values[to] = values[from];
    }
}
