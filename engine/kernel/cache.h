/* A cache from short byte strings to lists of 32-bit values, such as from words to their ids.
 *
 * Each key belongs to one bucket, which is a cache line with two slots. A new entry evicts the
 * older of the two. So the memory is fixed, and no choice of keys can make a look-up slower: at
 * worst, every look-up misses. Keys and values that do not fit in a slot are kept in an arena. */
#pragma once

#include "base.h"

#define INLINE_KEY 15
#define LONGEST_KEY 256
#define INLINE_VALUES 4
/* The last inline value shares its top byte with the count, so it must fit in three bytes. */
#define COUNT_SHIFT 24
#define VALUE_MASK ((1u << COUNT_SHIFT) - 1)

/* A key of up to INLINE_KEY bytes is stored directly, and padded with 0xFF. No key may end with
 * that byte, and UTF-8 never does. A longer key is stored as its hash and size, with its bytes in
 * the arena. */
typedef struct {
    uint64_t low, high;
} Key;

/* A slot's values. If the inline count is 0, the fields instead hold the values' index in the
 * arena, their number, and the index in the arena of the key's bytes. */
typedef struct {
    uint32_t at[INLINE_VALUES];
} Values;

typedef struct {
    Key keys[2];
    Values values[2];
} Bucket;

typedef struct {
    Bucket *buckets;
    size_t mask; /* turns a hash into a bucket's offset in bytes, which has at most 24 bits */
    uint32_t *arena;
    size_t arena_used, arena_size; /* in values */
} Cache;

void cache_init(Escape *escape, Cache *cache, size_t bucket_count);
void cache_free(Cache *cache);

/* Stores an entry, unless it is too large. It reads into the slack after the bytes and the
 * values. */
void cache_put(Cache *cache, const uint8_t *bytes, size_t size, const uint32_t *values,
               size_t count);

/* The padding for a key of each size. The last is all 0xFF, so a string that is too long gets a key
 * that no slot has. */
extern const Key KEY_FILLS[INLINE_KEY + 2];

static inline Key inline_key(const uint8_t *bytes, size_t size) {
    const Key *fill = &KEY_FILLS[MIN(size, INLINE_KEY + 1)];
    return (Key){load64(bytes) | fill->low, load64(bytes + 8) | fill->high};
}

static inline uint64_t key_hash(Key key) {
    return (key.low + key.high * 0xD1B54A32D192ED03u) * 0x9E3779B97F4A7C15u;
}

static inline Bucket *cache_bucket(const Cache *cache, Key key) {
    return (Bucket *)((char *)cache->buckets + (key_hash(key) >> 40 & cache->mask));
}

/* Returns the key's values, or NULL. The key's low half chooses the slot, and a wrong choice only
 * causes a miss. */
static inline const Values *bucket_find(const Bucket *bucket, Key key) {
    size_t slot = bucket->keys[1].low == key.low;
    bool is_there = !((bucket->keys[slot].low ^ key.low) | (bucket->keys[slot].high ^ key.high));
    return is_there ? &bucket->values[slot] : NULL;
}

static inline uint32_t inline_count(const Values *values) {
    return values->at[INLINE_VALUES - 1] >> COUNT_SHIFT;
}

/* Copies all INLINE_VALUES values, even if fewer are in use. */
static inline void copy_inline(const Values *values, uint32_t *out) {
    memcpy(out, values, sizeof *values);
    out[INLINE_VALUES - 1] &= VALUE_MASK;
}

static inline Key cache_key(const uint8_t *bytes, size_t size) {
    if (size <= INLINE_KEY || size > LONGEST_KEY) return inline_key(bytes, size);
    uint64_t hash = mix(load64(bytes + size - 16), load64(bytes + size - 8));
    for (size_t at = 0; at + 16 < size; at += 16)
        hash = mix(hash ^ load64(bytes + at), load64(bytes + at + 8));
    return (Key){hash, size};
}

/* Appends the key's values to `out`, or returns false if the cache does not have the key. */
static inline bool cache_get(Escape *escape, const Cache *cache, Key key, const uint8_t *bytes,
                             size_t size, Buffer *out) {
    const Values *values = bucket_find(cache_bucket(cache, key), key);
    if (!values) return false;
    if (inline_count(values)) {
        copy_inline(values, buffer_extend(escape, out, inline_count(values) * sizeof(uint32_t)));
        return true;
    }
    if (size > INLINE_KEY && memcmp(cache->arena + values->at[2], bytes, size)) return false;
    buffer_append(escape, out, cache->arena + values->at[0], values->at[1]);
    return true;
}
