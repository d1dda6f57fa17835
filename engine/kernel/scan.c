/* Implements the Scanner that scan.h describes, in a portable form and with AVX2. */
#include "scan.h"

static size_t find_portable(const ByteSet *set, const uint8_t *bytes, size_t at, size_t size) {
    while (at < size && !(set->rows[bytes[at] >> 7][bytes[at] & 15] >> (bytes[at] >> 4 & 7) & 1))
        at++;
    return at;
}

static void classify_portable(const uint8_t *classes, const uint8_t *bytes, const uint8_t *marks,
                              size_t size, uint8_t *symbols) {
    for (size_t at = 0; at < size; at++) {
        uint8_t kind =
            is_continuation(bytes[at]) ? CONTINUATION_CLASS : classes[char_at(bytes + at)];
        symbols[at] = kind | (marks[at] & FLAGS);
    }
}

static size_t cuts_portable(const uint8_t *marks, size_t size, uint32_t *cuts) {
    size_t count = 0;
    for (size_t at = 0; at < size; at++) {
        cuts[count] = (uint32_t)at;
        count += marks[at] >> 7;
    }
    cuts[count] = (uint32_t)size;
    return count;
}

#ifdef __x86_64__
AVX2 static inline __m256i load32(const uint8_t *bytes) {
    return _mm256_loadu_si256((const __m256i *)bytes);
}

AVX2 static inline __m256i row(const uint8_t *sixteen) {
    return _mm256_broadcastsi128_si256(_mm_loadu_si128((const __m128i *)sixteen));
}

AVX2 static inline uint32_t high_bits(__m256i block) {
    return (uint32_t)_mm256_movemask_epi8(block);
}

AVX2 static size_t find_avx2(const ByteSet *set, const uint8_t *bytes, size_t at, size_t size) {
    const __m256i low = row(set->rows[0]), high = row(set->rows[1]);
    const __m256i bits = _mm256_set1_epi64x((long long)0x8040201008040201u);
    for (; at < size; at += 32) {
        /* A shuffle gives zero for an index whose top bit is set, so only one of the rows
         * counts. */
        __m256i block = load32(bytes + at), flipped = block ^ _mm256_set1_epi8(-128);
        __m256i rows = _mm256_shuffle_epi8(low, block) | _mm256_shuffle_epi8(high, flipped);
        __m256i bit = _mm256_shuffle_epi8(bits, _mm256_srli_epi16(block, 4) & _mm256_set1_epi8(7));
        uint32_t members = high_bits(_mm256_cmpeq_epi8(rows & bit, bit));
        if (members) return at + _tzcnt_u32(members);
    }
    return at;
}

AVX2 static void classify_avx2(const uint8_t *classes, const uint8_t *bytes, const uint8_t *marks,
                               size_t size, uint8_t *symbols) {
    /* Row r is XORed in for every byte from 16r up, so it holds its difference from row r - 1. */
    __m256i rows[8] = {row(classes)};
    for (int r = 1; r < 8; r++) rows[r] = row(classes + 16 * r) ^ row(classes + 16 * (r - 1));

    for (size_t at = 0; at < size; at += 32) {
        __m256i block = load32(bytes + at), index = block, kinds = _mm256_setzero_si256();
        for (int r = 0; r < 8; r++) {
            kinds ^= _mm256_shuffle_epi8(rows[r], index);
            index = _mm256_sub_epi8(index, _mm256_set1_epi8(16));
        }
        kinds = _mm256_blendv_epi8(kinds, _mm256_set1_epi8(CONTINUATION_CLASS), block);
        kinds |= load32(marks + at) & _mm256_set1_epi8((char)FLAGS);
        _mm256_storeu_si256((__m256i *)(symbols + at), kinds);

        uint32_t leads = high_bits(block & _mm256_add_epi8(block, block));
        for (leads = _bzhi_u32(leads, (uint32_t)MIN(size - at, 32)); leads; leads &= leads - 1) {
            size_t lead = at + _tzcnt_u32(leads);
            symbols[lead] = classes[char_at(bytes + lead)] | (marks[lead] & FLAGS);
        }
    }
}

/* For each byte value, the indexes of its set bits, packed one in each byte. */
static uint64_t set_bits[256];

AVX2 static size_t cuts_avx2(const uint8_t *marks, size_t size, uint32_t *cuts) {
    size_t count = 0;
    __m256i base = _mm256_setzero_si256();
    for (size_t at = 0; at < size; at += 64) {
        uint64_t bits = high_bits(load32(marks + at));
        bits |= (uint64_t)high_bits(load32(marks + at + 32)) << 32;
        bits = _bzhi_u64(bits, (uint32_t)MIN(size - at, 64));
        if (!bits) {
            base = _mm256_add_epi32(base, _mm256_set1_epi32(64));
            continue;
        }
        __m256i indexes[8];
        for (int i = 0; i < 8; i++, base = _mm256_add_epi32(base, _mm256_set1_epi32(8))) {
            __m128i eight = _mm_loadl_epi64((const __m128i *)&set_bits[bits >> 8 * i & 0xFF]);
            indexes[i] = _mm256_add_epi32(_mm256_cvtepu8_epi32(eight), base);
        }
        for (int i = 0; i < 8; i++) {
            _mm256_storeu_si256((__m256i *)(cuts + count), indexes[i]);
            count += (size_t)_mm_popcnt_u64(bits >> 8 * i & 0xFF);
        }
    }
    cuts[count] = (uint32_t)size;
    return count;
}

__attribute__((constructor)) static void list_set_bits(void) {
    for (uint64_t byte = 0; byte < 256; byte++)
        for (uint64_t bit = 8; bit--;)
            if (byte >> bit & 1) set_bits[byte] = set_bits[byte] << 8 | bit;
}
#endif

Scanner scanner;

bool scanner_choose(bool vectors) {
#ifdef __x86_64__
    if (vectors && __builtin_cpu_supports("avx2") && __builtin_cpu_supports("bmi2")) {
        scanner = (Scanner){find_avx2, classify_avx2, cuts_avx2, true};
        return true;
    }
#endif
    (void)vectors;
    scanner = (Scanner){find_portable, classify_portable, cuts_portable, false};
    return false;
}
