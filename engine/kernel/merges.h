/* Finds the ids of a BPE model's merges, without making a Python object for each merge. */
#pragma once

#include "base.h"

typedef struct {
    Escape escape;
    const uint8_t *tokens; /* the text that contains all the tokens */
    Buffer slots, text, cuts;
    Buffer ids; /* the result: left, right and merged id, by rank */
} Merging;

void merging_free(Merging *merging);

/* Reads the merges from their JSON and that of a vocabulary of `count` tokens. Both must be
 * well-formed. Returns DECLINED unless each merge is two tokens that join to a third, with all
 * three escaped in the same way. */
Status merges_listed(Merging *merging, Bytes vocabulary, size_t count, Bytes merges);

/* Lists every way to make each token from two others. The merges are in the order of the tokens.
 * Given `ranks`, they are sorted by rank instead, and then with the longer left part first. */
Status merges_possible(Merging *merging, Strings tokens, const uint32_t *ids,
                       const uint32_t *ranks);
