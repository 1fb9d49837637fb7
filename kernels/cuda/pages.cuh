// Writes to the KV pools, which are [slot][KV head][dim].
#pragma once

// Rotates one token's queries and keys, and stores its keys and values in their slot. A block a token.
// `places` has each token's position and slot. Element i of a head pairs with element i + dim / 2.
KERNEL rotate_and_store(const u32* qkv, const u32* places, const float* frequencies, u32* queries, u32* keys,
                        u32* values, u32 query_heads, u32 kv_heads, u32 dim) {
    __shared__ float sines[128], cosines[128];
    size_t token = blockIdx.x, slot = places[2 * token + 1];
    for (u32 at = threadIdx.x; at < dim / 2; at += blockDim.x) {
        sincosf(float(places[2 * token]) * frequencies[at], &sines[at], &cosines[at]);
    }
    __syncthreads();

    u32 words = dim / 2, half = dim / 4;
    const u32* row = qkv + token * (query_heads + 2 * kv_heads) * words;
    for (u32 index = threadIdx.x; index < (query_heads + kv_heads) * half; index += blockDim.x) {
        u32 head = index / half, at = index % half;
        u32 first = row[head * words + at], second = row[head * words + half + at];
        float s0 = sines[2 * at], c0 = cosines[2 * at], s1 = sines[2 * at + 1], c1 = cosines[2 * at + 1];
        u32* to = head < query_heads ? queries + (token * query_heads + head) * words
                                     : keys + (slot * kv_heads + head - query_heads) * words;
        to[at] = pack(low(first) * c0 - low(second) * s0, high(first) * c1 - high(second) * s1);
        to[half + at] = pack(low(second) * c0 + low(first) * s0, high(second) * c1 + high(first) * s1);
    }
    for (u32 at = threadIdx.x; at < kv_heads * words; at += blockDim.x) {
        values[slot * kv_heads * words + at] = row[(query_heads + kv_heads) * words + at];
    }
}

// Makes a step's page copies, each a source page, a target page and a number of slots. A copy may read
// what an earlier one wrote, so one thread takes the same word of the same slot through all of them.
KERNEL copy_pages(const u32* copies, u32 count, u32* keys, u32* values, u32 slot_words) {
    u32 slot = blockIdx.x, word = blockIdx.y * blockDim.x + threadIdx.x;
    if (word >= slot_words) return;
    for (const u32* copy = copies; copy < copies + 3 * count; copy += 3) {
        if (slot >= copy[2]) continue;
        size_t from = (size_t(copy[0]) * PAGE + slot) * slot_words + word;
        size_t to = (size_t(copy[1]) * PAGE + slot) * slot_words + word;
        keys[to] = keys[from];
        values[to] = values[from];
    }
}
