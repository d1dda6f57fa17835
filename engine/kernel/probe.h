/* Looking up many words at once: the hottest loop, in a portable form and a vector form. */
#pragma once

#include "cache.h"

#define WINDOW 1024

/* A word is a hit if its key and its values are both in their slot. Any other is a miss. */
typedef struct {
    uint32_t hits[WINDOW * INLINE_VALUES + SLACK / 4]; /* their values, end to end */
    uint32_t bounds[WINDOW + 4];                       /* for each word, how many values so far */
    uint32_t missed[WINDOW + SLACK / 4];               /* the misses' indexes */
    size_t miss_count;
} Probe;

/* For up to WINDOW words. */
void probe(const Cache *cache, Spans words, Probe *result);
