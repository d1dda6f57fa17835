/* The declarations that the bpe_*.c files share.
 *
 * A word starts as a list of symbols, one for each byte or character. A merge joins two
 * neighbouring symbols, and its rank is its index in the model's list of merges. */
#pragma once

#include "work.h"

/* An entry of the pair table packs a left id, a right id and a rank. An empty one is all ones. */
#define ID_BITS 22
#define ID_MASK ((1u << ID_BITS) - 1)
#define RANK_BITS 20
#define NO_RANK ((1u << RANK_BITS) - 1)

/* Returns a pair's key. NO_ID sets all the bits of one side, which gives a key that no pair has. */
static inline uint64_t pair_key(uint32_t left, uint32_t right) {
    return (uint64_t)(left & ID_MASK) << ID_BITS | (right & ID_MASK);
}

/* A pair's key, and the two slots of the cuckoo table that can hold it. */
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

/* Returns the pair's rank, or NO_RANK. It has no branch, since the outcome is unpredictable. */
static inline uint32_t pair_rank(Pair pair) {
    /* The XOR turns this pair's entry into its rank, and any other entry into a larger number. */
    uint64_t first = *pair.slots[0] ^ pair.key << RANK_BITS;
    uint64_t second = *pair.slots[1] ^ pair.key << RANK_BITS;
    uint64_t least = MIN(first, second);
    return (uint32_t)MIN(least, NO_RANK);
}

/* Returns the id of the byte or character that `bytes` starts with, or NO_ID. `place` chooses among
 * the four tables of a model with affixes, and is otherwise 0. */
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

/* A word after merging. Its tokens are a linked list that starts at index 0, and ends at a sentinel
 * symbol at index `count`. */
typedef struct {
    Symbol *symbols; /* in work->scratch, until the next call */
    uint32_t count;  /* 0 if the word has a character with no id */
    uint32_t last_rank;
} Merged;

#define MERGE_BATCH 64
/* Merges up to MERGE_BATCH words. */
void bpe_merge(Work *work, const Model *model, Spans words, Merged merged[MERGE_BATCH]);
/* Appends a merged word's tokens. If a character has no token, it appends nothing and returns
 * false. */
bool bpe_put(Work *work, Merged word, Buffer *out);

/* bpe_drop.c: appends a word's tokens, leaving out its unknown symbols. It calls bpe_merge, which
 * invalidates every earlier Merged. */
void bpe_drop_unknown(Work *work, const uint8_t *word, size_t size, Buffer *out);

/* bpe_long.c: merges the symbols in place, and returns the rank of the last merge. */
uint32_t bpe_merge_long(Work *work, const Bpe *bpe, Symbol *symbols, uint32_t count);

/* bpe_seams.c */
#define JOINTS_SIZE (1 << 18)
/* Allocates `gaps`, with a cut allowed between any two characters until a merge forbids it. */
void bpe_open_gaps(Work *work, Bpe *bpe);
void bpe_add_joint(Bpe *bpe, const uint8_t *token, size_t at, size_t size);
/* Marks a CUT between each two bytes that no merge can join. This is for a model that gets whole
 * texts, where two bytes are enough to find most cuts. */
void bpe_cut_at_gaps(Work *work, const Text *text);
/* Splits a word wherever no merge can cross. Writes the start of each part and then `end`, and
 * returns the number of parts. */
size_t bpe_seams(Work *work, const uint8_t *bytes, size_t start, size_t end, uint32_t *seams);

/* bpe_tables.c */
void bpe_build(Work *work, Model *model);
void bpe_free(Bpe *bpe);
