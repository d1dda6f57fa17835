/* The loops that look at every byte, each in a portable form and a vector form. */
#pragma once

#include "base.h"

#ifdef __x86_64__
#include <immintrin.h>

#define AVX2 __attribute__((target("avx2,bmi,bmi2,lzcnt,popcnt")))
#endif

/* A text has a mark for each of its bytes. Only these flags of a mark have a meaning. */
#define CUT 0x80  /* a piece starts here */
#define DROP 0x40 /* this piece is removed */
#define FLAGS (CUT | DROP)
/* The class of every byte of a character except its first. */
#define CONTINUATION_CLASS 0x3F

/* A set of bytes, laid out so that two vector shuffles can test membership. Byte b is a member if
 * bit (b >> 4 & 7) of rows[b >> 7][b & 15] is set. */
typedef struct {
    uint8_t rows[2][16];
} ByteSet;

static inline void byte_set_add(ByteSet *set, uint8_t byte) {
    set->rows[byte >> 7][byte & 15] |= (uint8_t)(1 << (byte >> 4 & 7));
}

typedef struct {
    /* Returns the index of the first member from `at` on, or at least `size` if there is none. */
    size_t (*find)(const ByteSet *set, const uint8_t *bytes, size_t at, size_t size);
    /* Writes each byte's class combined with the flags of its mark. `classes` is by code point. */
    void (*classify)(const uint8_t *classes, const uint8_t *bytes, const uint8_t *marks,
                     size_t size, uint8_t *symbols);
    /* Writes where each piece starts, then `size`. Returns the number of pieces. */
    size_t (*cuts)(const uint8_t *marks, size_t size, uint32_t *cuts);
    bool has_vectors;
} Scanner;

extern Scanner scanner;

/* Chooses the form of the loops. Returns whether vectors are in use: the processor may lack
 * them. */
bool scanner_choose(bool vectors);
