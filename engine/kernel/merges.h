/* Finding the ids of a BPE model's merges, with no Python object for any. */
#pragma once

#include "base.h"

typedef struct {
    Escape escape;
    const uint8_t *tokens; /* the text that they are all in */
    Buffer slots, text, cuts;
    Buffer ids; /* the result: left, right and merged id, by rank */
} Merging;

void merging_free(Merging *merging);

/* From the JSON of a vocabulary of `count` tokens and that of its merges, both well-formed. It is
 * DECLINED unless each merge is plainly two tokens that make a third, all escaped alike. */
Status merges_listed(Merging *merging, Bytes vocabulary, size_t count, Bytes merges);

/* Every way to make each token of two others. They are in the order of the tokens or, given
 * `ranks`, by those and then with the longer left part first. */
Status merges_possible(Merging *merging, Strings tokens, const uint32_t *ids,
                       const uint32_t *ranks);
