/* Looks up many words in the cache at once. See probe.h. */
#include "probe.h"

#include "scan.h"

/* A whole block's buckets are prefetched before any is read, so the waits for memory overlap. */
#define BLOCK 128

static void probe_portable(const Cache *cache, Spans words, Probe *result) {
    uint32_t filled = 0;
    for (size_t first = 0; first < words.count; first += BLOCK) {
        Spans block = spans_from(words, first, BLOCK);
        Key keys[BLOCK];
        for (size_t i = 0; i < block.count; i++) {
            keys[i] = inline_key(span_at(block, i), span_size(block, i));
            __builtin_prefetch(cache_bucket(cache, keys[i]));
        }
        for (size_t i = 0; i < block.count; i++) {
            const Values *values = bucket_find(cache_bucket(cache, keys[i]), keys[i]);
            if (LIKELY(values && inline_count(values))) {
                copy_inline(values, result->hits + filled);
                filled += inline_count(values);
            } else {
                result->missed[result->miss_count++] = (uint32_t)(first + i);
            }
            result->bounds[first + i] = filled;
        }
    }
}

#ifdef __x86_64__
/* Where speculative store bypass is off, as on most virtual machines, a load waits for the address
 * of every earlier store. So all the loads of a group of words come before its stores. */
#define GROUP 4
/* Comparing both halves of a bucket's two keys gives four bits, n. Bit n of this constant is set if
 * that result is a hit in the slot that bucket_find would choose. */
#define IS_HIT 0xF808u

AVX2 static void probe_avx2(const Cache *shared, Spans words, Probe *result) {
    const Cache cache = *shared;
    __m128i keys[WINDOW + GROUP];
    const Bucket *buckets[WINDOW + GROUP];
    int32_t sizes[WINDOW];
    for (size_t i = 0; i < words.count; i++)
        sizes[i] = MIN((int32_t)span_size(words, i), INLINE_KEY + 1) * (int32_t)sizeof(Key);
    /* The last group is padded with a key that no slot has. */
    for (size_t i = words.count; i < words.count + GROUP; i++)
        keys[i] = _mm_set1_epi8(-1), buckets[i] = cache.buckets;

    const __m128i value_mask = _mm_setr_epi32(-1, -1, -1, VALUE_MASK);
    size_t filled = 0, asked = 0;
    for (size_t first = 0; first < words.count; first += BLOCK) {
#pragma GCC unroll 4
        for (size_t end = MIN(first + 2 * BLOCK, words.count); asked < end; asked++) {
            __m128i key = _mm_loadu_si128((const __m128i *)span_at(words, asked));
            key |= _mm_loadu_si128((const __m128i *)((const char *)KEY_FILLS + sizes[asked]));
            keys[asked] = key;
            buckets[asked] = cache_bucket(&cache, (Key){(uint64_t)key[0], (uint64_t)key[1]});
            __builtin_prefetch(buckets[asked]);
        }
        size_t size = MIN(BLOCK, words.count - first);
        for (size_t i = first; i < first + size; i += GROUP) {
            __m128i values[GROUP];
            size_t counts[GROUP];
            for (size_t j = 0; j < GROUP; j++) {
                const Bucket *bucket = buckets[i + j];
                __m256i both = _mm256_load_si256((const __m256i *)bucket->keys);
                __m256i same = _mm256_cmpeq_epi64(both, _mm256_broadcastsi128_si256(keys[i + j]));
                uint32_t halves = (uint32_t)_mm256_movemask_pd((__m256d)same);
                const Values *slot =
                    (const Values *)((const char *)bucket->values + (halves & 4) * 4);
                values[j] = _mm_load_si128((const __m128i *)slot) & value_mask;
                counts[j] = inline_count(slot) * (IS_HIT >> halves & 1);
            }
            for (size_t j = 0; j < GROUP; j++) {
                _mm_storeu_si128((__m128i *)(result->hits + filled), values[j]);
                result->bounds[i + j] = (uint32_t)(filled += counts[j]);
            }
        }
    }
    /* A word is a miss if it added no values. */
    uint8_t marks[WINDOW + SLACK];
    marks[0] = result->bounds[0] ? 0 : CUT;
    for (size_t i = 1; i < words.count; i++)
        marks[i] = result->bounds[i] == result->bounds[i - 1] ? CUT : 0;
    result->miss_count = scanner.cuts(marks, words.count, result->missed);
}
#endif

void probe(const Cache *cache, Spans words, Probe *result) {
    result->miss_count = 0;
#ifdef __x86_64__
    if (scanner.has_vectors) return probe_avx2(cache, words, result);
#endif
    probe_portable(cache, words, result);
}
