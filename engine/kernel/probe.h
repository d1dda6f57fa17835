/* Looks up many words in the cache at once. This is the kernel's hottest loop, so it has a vector
 * form as well as a portable one. */
#pragma once

#include "cache.h"

#define WINDOW 1024

/* The result of a look-up. A word is a hit only if its key and its values are both inline in its
 * slot. words.c looks at the misses again. */
typedef struct {
    uint32_t hits[WINDOW * INLINE_VALUES + SLACK / 4]; /* the hits' values, concatenated */
    uint32_t bounds[WINDOW + 4];                       /* for each word, how many values so far */
    uint32_t missed[WINDOW + SLACK / 4];               /* the misses' indexes */
    size_t miss_count;
} Probe;

/* Looks up the words, of which there may be at most WINDOW. */
void probe(const Cache *cache, Spans words, Probe *result);
