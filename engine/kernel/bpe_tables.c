/* Builds BPE's tables from the merges, at load. */
#include "bpe.h"

#define MOST_EVICTIONS 256

/* Inserts a pair, or returns false if there is no slot for it. A repeated pair keeps its later
 * rank. */
static bool put_pair(Bpe *bpe, uint64_t key, uint32_t rank) {
    uint64_t entry = key << RANK_BITS | rank;
    Pair pair = pair_of(bpe, key);
    uint64_t *slot = pair.slots[*pair.slots[1] >> RANK_BITS == key];
    for (int i = 0; i < MOST_EVICTIONS; i++) {
        uint64_t evicted = *slot;
        *slot = entry;
        if (evicted == UINT64_MAX || evicted >> RANK_BITS == entry >> RANK_BITS) return true;
        entry = evicted;
        pair = pair_of(bpe, entry >> RANK_BITS);
        slot = pair.slots[pair.slots[0] == slot];
    }
    return false;
}

/* Builds the pair table from every merge or, given `wanted`, from the `count` that it marks. */
static void build_pairs(Work *work, Bpe *bpe, const uint8_t *wanted, size_t count) {
    /* Cuckoo hashing nearly always works when the table is less than half full. */
    bpe->pair_slots = count * 9 / 4 + 16;
    for (bool is_built = false; !is_built; bpe->pair_slots += is_built ? 0 : bpe->pair_slots / 8) {
        table_free(bpe->pairs);
        bpe->pairs = NULL;
        size_t size = bpe->pair_slots * sizeof(uint64_t);
        bpe->pairs = memset(table_new(&work->escape, size), 0xFF, size);
        for (size_t i = 0; i < 2; i++) bpe->salts[i] = mix(bpe->pair_slots, i) | 1;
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
        bpe->byte_pairs[pair] = pair_rank(pair_of(bpe, pair_key(left, right)));
    }
}

/* Inside a token, merging goes the same way whatever text is beside it. So a token is only ever
 * made by the last merge that its own text goes through, and all other merges can be left out. In a
 * model converted from a tiktoken vocabulary, that removes more than half of the merges. */
void bpe_build(Work *work, Model *model) {
    Escape *escape = &work->escape;
    Bpe *bpe = &model->bpe;
    const Strings *tokens = &model->tokens;
    bpe->merged = table_new(escape, (bpe->merge_count + 1) * sizeof(uint32_t));
    for (size_t rank = 0; rank < bpe->merge_count; rank++)
        bpe->merged[rank] = bpe->merges[3 * rank + 2];
    build_pairs(work, bpe, NULL, bpe->merge_count);
    if (bpe->has_affixes) {
        if (bpe->ignore_merges) trie_build(escape, &model->trie, tokens, NULL, work->scratch);
        return;
    }
    if (bpe->by_byte) build_byte_pairs(work, bpe);

    bpe->is_whole = table_new(escape, tokens->count + 1);
    bpe->joints = table_new(escape, JOINTS_SIZE);
    if (bpe->gets_whole_texts && bpe->is_complete && !bpe->ignore_merges) bpe_open_gaps(work, bpe);
    uint8_t *is_used = buffer_zeros(escape, &work->matches, bpe->merge_count);
    size_t used = 0;
    uint8_t *is_unmerged = buffer_zeros(escape, &work->ahead, tokens->count);
    Spans spans = {tokens->bytes, tokens->offsets, tokens->offsets + 1, tokens->count};
    Merged batch[MERGE_BATCH];
    for (uint32_t id = 0; id < tokens->count; id++) {
        if (id % MERGE_BATCH == 0)
            bpe_merge(work, model, spans_from(spans, id, MERGE_BATCH), batch);
        Merged word = batch[id % MERGE_BATCH];
        uint32_t rank = word.last_rank;
        bpe->is_whole[id] =
            word.count && word.symbols->after == word.count && word.symbols->id == id;
        is_unmerged[id] = bpe->ignore_merges && !bpe->is_whole[id];
        if (bpe->is_whole[id] && rank != NO_RANK) {
            is_used[rank] = true;
            used++;
            bpe_add_joint(bpe, string_at(tokens, id), string_size(tokens, bpe->merges[3 * rank]),
                          string_size(tokens, id));
        }
    }
    build_pairs(work, bpe, is_used, used);
    trie_build(escape, &model->trie, tokens, is_unmerged, work->scratch);
}

void bpe_free(Bpe *bpe) {
    table_free(bpe->pairs);
    table_free(bpe->merged);
    table_free(bpe->byte_pairs);
    table_free(bpe->joints);
    table_free(bpe->is_whole);
    table_free(bpe->gaps);
}
