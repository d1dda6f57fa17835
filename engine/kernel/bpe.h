/* What the BPE files share: the table of pairs, and merging. */
#pragma once

#include "work.h"

/* An entry of the table is a left id, a right id and a rank. An empty one has every bit set. */
#define ID_BITS 22
#define ID_MASK ((1u << ID_BITS) - 1)
#define RANK_BITS 20
#define NO_RANK ((1u << RANK_BITS) - 1)

/* With NO_ID on either side, this has all the bits of one id set, and so is no pair's key. */
static inline uint64_t pair_key(uint32_t left, uint32_t right) {
    return (uint64_t)(left & ID_MASK) << ID_BITS | (right & ID_MASK);
}

/* A pair, and the two slots that it can be in. */
typedef struct {
    uint64_t key;
    uint64_t *slots[2];
} Pair;

static inline uint64_t *pair_slot(const Bpe *bpe, uint64_t hash) {
    return bpe->pairs + (size_t)((__uint128_t)hash * bpe->pair_slots >> 64);
}

static inline Pair pair_of(const Bpe *bpe, uint64_t key) {
    return (Pair){key, {pair_slot(bpe, key * bpe->salts[0]), pair_slot(bpe, key * bpe->salts[1])}};
}

/* No branch, since whether a pair merges cannot be foretold. */
static inline uint32_t pair_rank(Pair pair) {
    /* The entry for this pair becomes its rank, and any other something larger than every rank. */
    uint64_t first = *pair.slots[0] ^ pair.key << RANK_BITS;
    uint64_t second = *pair.slots[1] ^ pair.key << RANK_BITS;
    uint64_t least = MIN(first, second);
    return (uint32_t)MIN(least, NO_RANK);
}

/* The id of the byte or character that `bytes` starts with, or NO_ID. `place` picks a table. */
static inline uint32_t symbol_id(const Bpe *bpe, const uint8_t *bytes, size_t place) {
    uint32_t symbol = bpe->by_byte ? *bytes : char_at(bytes);
    return symbol < bpe->symbol_count ? bpe->symbol_ids[place * bpe->symbol_count + symbol] : NO_ID;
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

static inline uint32_t rank_at(const Bpe *bpe, const Symbol *symbols, uint32_t left) {
    return pair_rank(pair_of(bpe, pair_key(symbols[left].id, symbols[symbols[left].after].id)));
}

/* A word after merging: a linked list, from index 0 to the symbol at `count`, which only ends it.
 */
typedef struct {
    Symbol *symbols; /* in work->scratch, until the next call */
    uint32_t count;  /* 0 if the word has a character with no id */
    uint32_t last_rank;
} Merged;

#define MERGE_BATCH 64
void bpe_merge(Work *work, const Model *model, Spans words, Merged merged[MERGE_BATCH]);
/* Writes nothing and returns false if the word has a character with no token. */
bool bpe_put(Work *work, Merged word, Buffer *out);

/* bpe_drop.c: it merges, so no other Merged is left whole. */
void bpe_drop_unknown(Work *work, const uint8_t *word, size_t size, Buffer *out);

/* bpe_long.c: returns the last rank. */
uint32_t bpe_merge_long(Work *work, const Bpe *bpe, Symbol *symbols, uint32_t count);

/* bpe_seams.c */
#define JOINTS_SIZE (1 << 18)
void bpe_open_gaps(Work *work, Bpe *bpe);
void bpe_add_joint(Bpe *bpe, const uint8_t *token, size_t at, size_t size);
/* For a whole text, where most cuts are plain from two bytes. */
void bpe_cut_at_gaps(Work *work, const Text *text);
/* Cuts a word wherever no merge can cross. Writes each part's start, then `end`, and returns the
 * number of parts. */
size_t bpe_seams(Work *work, const uint8_t *bytes, size_t start, size_t end, uint32_t *seams);

/* bpe_tables.c */
void bpe_build(Work *work, Model *model);
void bpe_free(Bpe *bpe);
