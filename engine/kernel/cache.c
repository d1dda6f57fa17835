/* Implements the word cache that cache.h describes. */
#include "cache.h"

#define PAST(n) ((n) <= 0 ? UINT64_MAX : (n) >= 8 ? 0 : UINT64_MAX << 8 * ((n)&7))
#define FILL(n)                                                                                    \
    { PAST(n), PAST((n)-8) }

const Key KEY_FILLS[INLINE_KEY + 2] = {
    FILL(0), FILL(1),  FILL(2),  FILL(3),  FILL(4),  FILL(5),  FILL(6),  FILL(7), FILL(8),
    FILL(9), FILL(10), FILL(11), FILL(12), FILL(13), FILL(14), FILL(15), FILL(0),
};

void cache_init(Escape *escape, Cache *cache, size_t bucket_count) {
    /* There is one allocation, so a cache is never half built. The arena is half as large as the
     * buckets. */
    size_t size = bucket_count * sizeof(Bucket);
    Bucket *buckets = table_new(escape, size + size / 2);
    size_t arena_size = (size / 2 - SLACK) / sizeof(uint32_t);
    *cache = (Cache){buckets, size - sizeof(Bucket), (uint32_t *)(buckets + bucket_count), 0,
                     arena_size};
}

void cache_free(Cache *cache) { table_free(cache->buckets); }

/* Empties the arena, and removes every entry that points into it. */
static void empty_arena(Cache *cache) {
    for (Bucket *bucket = cache->buckets; (void *)bucket < (void *)cache->arena; bucket++)
        for (int slot = 0; slot < 2; slot++)
            if (!inline_count(&bucket->values[slot])) bucket->keys[slot] = (Key){0};
    cache->arena_used = 0;
}

void cache_put(Cache *cache, const uint8_t *bytes, size_t size, const uint32_t *values,
               size_t count) {
    size_t key_room = size > INLINE_KEY ? (size + 3) / sizeof(uint32_t) : 0;
    if (size > LONGEST_KEY || key_room + count > cache->arena_size) return;
    Values slot;
    if (!key_room && count && count <= INLINE_VALUES) {
        uint32_t last = (values[INLINE_VALUES - 1] & VALUE_MASK) | (uint32_t)count << COUNT_SHIFT;
        slot = (Values){{values[0], values[1], values[2], last}};
    } else {
        if (cache->arena_used + key_room + count > cache->arena_size) empty_arena(cache);
        uint32_t at = (uint32_t)cache->arena_used;
        memcpy(cache->arena + at, bytes, key_room * sizeof(uint32_t));
        memcpy(cache->arena + at + key_room, values, count * sizeof(uint32_t));
        cache->arena_used += key_room + count;
        slot = (Values){{at + (uint32_t)key_room, (uint32_t)count, at, 0}};
    }
    Key key = cache_key(bytes, size);
    Bucket *bucket = cache_bucket(cache, key);
    *bucket = (Bucket){{key, bucket->keys[0]}, {slot, bucket->values[0]}};
}
