/* A cache from short byte strings to lists of 32-bit values.
 *
 * A key has one bucket, a cache line of two slots, and a newcomer pushes the older one out. So
 * memory is fixed and no choice of keys can make a probe slower: at worst every probe misses. */
#pragma once

#include "base.h"

#define INLINE_KEY 15
#define LONGEST_KEY 256
#define INLINE_VALUES 4
/* The last inline value has the count in its top byte, so it must fit in the other three. */
#define COUNT_SHIFT 24
#define VALUE_MASK ((1u << COUNT_SHIFT) - 1)
#define IN_ARENA 0xFFu

/* Up to INLINE_KEY bytes and their count. A longer key is its hash, and its bytes in the arena. */
typedef struct {
    uint64_t low, high;
} Key;

typedef struct {
    Key key;
    /* With a count of IN_ARENA: where the values are, how many, and where the key's bytes are. */
    uint32_t values[INLINE_VALUES];
} Slot;

typedef struct {
    Slot slots[2];
} Bucket;

typedef struct {
    Bucket *buckets;
    size_t mask;
    uint32_t *arena;
    size_t arena_used, arena_size; /* in values */
} Cache;

void cache_init(Escape *escape, Cache *cache, size_t bucket_count);
void cache_free(Cache *cache);

/* Appends the key's values to `out`, if it is there. Like cache_put, it reads into the slack. */
bool cache_get(Escape *escape, const Cache *cache, const uint8_t *bytes, size_t size, Buffer *out);
void cache_put(Cache *cache, const uint8_t *bytes, size_t size, const uint32_t *values,
               size_t count);

extern const Key KEY_MASKS[INLINE_KEY + 2];

/* For a string that is too long, this is a key that no slot has. */
static inline Key inline_key(const uint8_t *bytes, size_t size) {
    size = MIN(size, INLINE_KEY + 1);
    return (Key){load64(bytes) & KEY_MASKS[size].low,
                 (load64(bytes + 8) & KEY_MASKS[size].high) | (uint64_t)size << 56};
}

static inline Bucket *cache_bucket(const Cache *cache, Key key) {
    return &cache->buckets[mix(key.low, key.high) & cache->mask];
}

static inline bool holds(const Slot *slot, Key key) {
    return !((slot->key.low ^ key.low) | (slot->key.high ^ key.high));
}

/* The only slot of the bucket that can hold the key. No branch: which one it is cannot be told. */
static inline const Slot *bucket_slot(const Bucket *bucket, Key key) {
    return &bucket->slots[holds(&bucket->slots[1], key)];
}

static inline uint32_t slot_count(const Slot *slot) {
    return slot->values[INLINE_VALUES - 1] >> COUNT_SHIFT;
}

/* Writes all INLINE_VALUES values, however many count. */
static inline void slot_copy(const Slot *slot, uint32_t *out) {
    typedef uint32_t Values __attribute__((vector_size(16), aligned(4), may_alias));
    *(Values *)out = *(const Values *)slot->values & (Values){~0u, ~0u, ~0u, VALUE_MASK};
}
