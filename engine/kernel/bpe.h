/* What the BPE files share: the table of pairs, and merging. */
#pragma once

#include "work.h"

/* An entry of the table is a left id, a right id and a rank. An empty one has every bit set. */
#define ID_BITS 22
#define RANK_BITS 20
#define NO_RANK ((1u << RANK_BITS) - 1)

static inline uint64_t pair_key(uint32_t left, uint32_t right) {
    return (uint64_t)left << ID_BITS | right;
}

/* A pair is in one of two slots. */
static inline void pair_slots(const Bpe *bpe, uint64_t key, size_t slots[2]) {
    uint64_t hash = mix(key, bpe->pair_salt);
    slots[0] = (hash >> 32) * bpe->pair_slots >> 32;
    slots[1] = (hash & UINT32_MAX) * bpe->pair_slots >> 32;
}

/* No branch, since whether a pair merges cannot be foretold. */
static inline uint32_t pair_rank(const Bpe *bpe, uint32_t left, uint32_t right) {
    uint64_t key = pair_key(left, right);
    size_t slots[2];
    pair_slots(bpe, key, slots);
    /* The entry for this pair becomes its rank, and any other something larger than every rank. */
    uint64_t first = bpe->pairs[slots[0]] ^ key << RANK_BITS;
    uint64_t second = bpe->pairs[slots[1]] ^ key << RANK_BITS;
    uint64_t least = MIN(first, second);
    return (uint32_t)MIN(least, NO_RANK);
}

/* The id of the byte or character that `bytes` starts with, or NO_ID. */
static inline uint32_t symbol_id(const Bpe *bpe, const uint8_t *bytes) {
    uint32_t symbol = bpe->by_byte ? *bytes : char_at(bytes);
    return symbol < bpe->symbol_count ? bpe->symbol_ids[symbol] : NO_ID;
}

static inline uint32_t symbol_size(const Bpe *bpe, const uint8_t *bytes) {
    return bpe->by_byte ? 1 : (uint32_t)char_size(*bytes);
}

/* bpe_merge.c */
typedef struct {
    uint32_t id;
    uint32_t start;         /* in bytes */
    uint32_t before, after; /* the neighbours' indexes */
} Symbol;

/* Leaves a linked list in work->scratch[0], from index 0 to index `*count`, which ends it. Returns
 * the rank of the last merge, NO_RANK if there was none, or NO_ID if a character has no id. */
uint32_t bpe_merge(Work *work, const Model *model, const uint8_t *word, size_t size, size_t *count);

/* bpe_seams.c */
#define JOINTS_SIZE (1 << 18)
void bpe_add_joint(Bpe *bpe, const uint8_t *token, size_t at, size_t size);
/* Cuts a word wherever no merge can cross. Writes each part's start, then `size`; returns how many.
 */
size_t bpe_seams(const Model *model, const uint8_t *word, size_t size, uint32_t *seams);

/* bpe_tables.c */
void bpe_build(Work *work, Model *model);
void bpe_free(Bpe *bpe);
