/* The tables that BPE needs, worked out from the merges at load. */
#include <stdlib.h>

#include "bpe.h"

#define MOST_EVICTIONS 256

/* A pair that is put twice keeps its later rank. */
static bool put_pair(Bpe *bpe, uint64_t key, uint32_t rank) {
    uint64_t entry = key << RANK_BITS | rank;
    size_t slots[2];
    pair_slots(bpe, key, slots);
    size_t slot = slots[bpe->pairs[slots[1]] >> RANK_BITS == key];
    for (int i = 0; i < MOST_EVICTIONS; i++) {
        uint64_t evicted = bpe->pairs[slot];
        bpe->pairs[slot] = entry;
        if (evicted == UINT64_MAX || evicted >> RANK_BITS == entry >> RANK_BITS) return true;
        entry = evicted;
        pair_slots(bpe, entry >> RANK_BITS, slots);
        slot = slots[slots[0] == slot];
    }
    return false;
}

/* Holds every merge or, given `wanted`, the `count` of them that it marks. */
static void build_pairs(Work *work, Bpe *bpe, const uint8_t *wanted, size_t count) {
    /* Cuckoo hashing nearly always works when the table is less than half full. */
    bpe->pair_slots = count * 9 / 4 + 16;
    for (bool is_built = false; !is_built; bpe->pair_slots += is_built ? 0 : bpe->pair_slots / 8) {
        free(bpe->pairs);
        bpe->pairs = NULL;
        size_t size = bpe->pair_slots * sizeof(uint64_t);
        bpe->pairs = memset(table_new(&work->escape, size), 0xFF, size);
        bpe->pair_salt = mix(bpe->pair_salt, count);
        is_built = true;
        for (uint32_t rank = 0; rank < bpe->merge_count && is_built; rank++) {
            const uint32_t *merge = bpe->merges + 3 * rank;
            if (!wanted || wanted[rank])
                is_built = put_pair(bpe, pair_key(merge[0], merge[1]), rank);
        }
    }
}

static void build_byte_pairs(Work *work, Bpe *bpe) {
    bpe->byte_pairs = table_new(&work->escape, 256 * 256 * sizeof(uint32_t));
    for (uint32_t pair = 0; pair < 256 * 256; pair++) {
        uint32_t left = bpe->symbol_ids[pair >> 8], right = bpe->symbol_ids[pair & 0xFF];
        bpe->byte_pairs[pair] =
            left == NO_ID || right == NO_ID ? NO_RANK : pair_rank(bpe, left, right);
    }
}

/* Inside a token's span, merging goes the same way whatever stands beside it. So a token is only
 * ever made by the merge that ends its own text's merging, and all other merges can be left out:
 * more than half of those that were converted from a tiktoken vocabulary. */
void bpe_build(Work *work, Model *model) {
    Escape *escape = &work->escape;
    Bpe *bpe = &model->bpe;
    const Strings *tokens = &model->tokens;
    bpe->merged = table_new(escape, (bpe->merge_count + 1) * sizeof(uint32_t));
    for (size_t rank = 0; rank < bpe->merge_count; rank++)
        bpe->merged[rank] = bpe->merges[3 * rank + 2];
    build_pairs(work, bpe, NULL, bpe->merge_count);
    if (bpe->by_byte) build_byte_pairs(work, bpe);

    bpe->is_whole = table_new(escape, tokens->count + 1);
    bpe->joints = table_new(escape, JOINTS_SIZE);
    uint8_t *is_used =
        memset(buffer_reset(escape, &work->matches, bpe->merge_count), 0, bpe->merge_count);
    size_t used = 0;
    uint8_t *is_unmerged =
        memset(buffer_reset(escape, &work->ahead, tokens->count), 0, tokens->count);
    for (uint32_t id = 0; id < tokens->count; id++) {
        size_t size = string_size(tokens, id), count;
        if (!size) continue;
        uint32_t rank = bpe_merge(work, model, string_at(tokens, id), size, &count);
        const Symbol *first = (Symbol *)work->scratch[0].data;
        bpe->is_whole[id] = rank != NO_ID && first->after == count && first->id == id;
        is_unmerged[id] = bpe->ignore_merges && !bpe->is_whole[id];
        if (bpe->is_whole[id] && rank != NO_RANK) {
            is_used[rank] = true;
            used++;
            bpe_add_joint(bpe, string_at(tokens, id), string_size(tokens, bpe->merges[3 * rank]),
                          size);
        }
    }
    build_pairs(work, bpe, is_used, used);
    trie_build(escape, &model->trie, tokens, is_unmerged, work->scratch);
}

void bpe_free(Bpe *bpe) {
    free(bpe->pairs);
    free(bpe->merged);
    free(bpe->byte_pairs);
    free(bpe->joints);
    free(bpe->is_whole);
}
