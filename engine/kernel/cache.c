#include "cache.h"

#include <stdlib.h>

#define FIRST_BYTES(n) ((n) <= 0 ? 0 : (n) >= 8 ? UINT64_MAX : ((uint64_t)1 << 8 * ((n)&7)) - 1)
#define MASK(n)                                                                                    \
    { FIRST_BYTES(n), FIRST_BYTES((n)-8) }

const Key KEY_MASKS[INLINE_KEY + 2] = {
    MASK(0), MASK(1),  MASK(2),  MASK(3),  MASK(4),  MASK(5),  MASK(6),  MASK(7), MASK(8),
    MASK(9), MASK(10), MASK(11), MASK(12), MASK(13), MASK(14), MASK(15), MASK(0),
};

void cache_init(Escape *escape, Cache *cache, size_t bucket_count) {
    /* One block, so that a cache is whole or absent. The arena is half the size of the buckets. */
    size_t size = bucket_count * sizeof(Bucket);
    Bucket *buckets = table_new(escape, size + size / 2);
    size_t arena_size = size / 2 / sizeof(uint32_t);
    *cache =
        (Cache){buckets, bucket_count - 1, (uint32_t *)(buckets + bucket_count), 0, arena_size};
}

void cache_free(Cache *cache) { free(cache->buckets); }

static inline Key key_of(const uint8_t *bytes, size_t size) {
    if (size <= INLINE_KEY) return inline_key(bytes, size);
    uint64_t hash = mix(load64(bytes + size - 16), load64(bytes + size - 8));
    for (size_t at = 0; at + 16 < size; at += 16)
        hash = mix(hash ^ load64(bytes + at), load64(bytes + at + 8));
    return (Key){hash, size | (uint64_t)0xFF << 56};
}

bool cache_get(Escape *escape, const Cache *cache, const uint8_t *bytes, size_t size, Buffer *out) {
    if (size > LONGEST_KEY) return false;
    Key key = key_of(bytes, size);
    const Slot *slot = bucket_slot(cache_bucket(cache, key), key);
    if (!holds(slot, key)) return false;
    if (slot_count(slot) != IN_ARENA) {
        slot_copy(slot, buffer_extend(escape, out, slot_count(slot) * sizeof(uint32_t)));
        return true;
    }
    if (size > INLINE_KEY && memcmp(cache->arena + slot->values[2], bytes, size)) return false;
    size_t values_size = slot->values[1] * sizeof(uint32_t);
    memcpy(buffer_extend(escape, out, values_size), cache->arena + slot->values[0], values_size);
    return true;
}

void cache_put(Cache *cache, const uint8_t *bytes, size_t size, const uint32_t *values,
               size_t count) {
    size_t key_room = size > INLINE_KEY ? (size + 3) / sizeof(uint32_t) : 0;
    if (size > LONGEST_KEY || key_room + count > cache->arena_size) return;
    Slot slot = {.key = key_of(bytes, size)};
    if (!key_room && count <= INLINE_VALUES) {
        memcpy(slot.values, values, sizeof slot.values);
        slot.values[INLINE_VALUES - 1] &= VALUE_MASK;
        slot.values[INLINE_VALUES - 1] |= (uint32_t)count << COUNT_SHIFT;
    } else {
        if (cache->arena_used + key_room + count > cache->arena_size) {
            /* The arena starts again, and what it held is forgotten. */
            Slot *slots = cache->buckets->slots;
            for (size_t i = 0; i < 2 * (cache->mask + 1); i++)
                if (slot_count(slots + i) == IN_ARENA) slots[i] = (Slot){0};
            cache->arena_used = 0;
        }
        uint32_t at = (uint32_t)cache->arena_used;
        memcpy(cache->arena + at, bytes, key_room * sizeof(uint32_t));
        memcpy(cache->arena + at + key_room, values, count * sizeof(uint32_t));
        cache->arena_used += key_room + count;
        slot.values[0] = at + (uint32_t)key_room;
        slot.values[1] = (uint32_t)count;
        slot.values[2] = at;
        slot.values[3] = IN_ARENA << COUNT_SHIFT;
    }
    Bucket *bucket = cache_bucket(cache, slot.key);
    bucket->slots[1] = bucket->slots[0];
    bucket->slots[0] = slot;
}
