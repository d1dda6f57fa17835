/* Watching a growing text for some strings: Aho and Corasick's automaton, over bytes.
 *
 * It tells that a string has come, and how much of the text's end may still become one. Python
 * finds out which string it was. So only the start of each string is kept, and a matcher is small
 * however long its strings are. */
#pragma once

#include "base.h"

/* The bytes of each string that count. */
#define MATCHED_START 32

/* A prefix of some string. The empty one is node 0, which is no node's child or sibling. */
typedef struct {
    uint32_t child, sibling;
    uint32_t suffix; /* the longest proper suffix that is a node too */
    uint8_t byte, depth;
    bool is_match;
} Prefix;

typedef struct {
    Prefix *nodes;
    uint32_t count;
    uint64_t first_bytes[4]; /* a bit for each child of node 0 */
} Matcher;

/* `matcher_start` makes room for strings that have `size` counted bytes in all. After they are
 * added, `matcher_finish` makes it usable. Both return false if there is no memory. */
bool matcher_start(Matcher *matcher, size_t size);
void matcher_add(Matcher *matcher, Bytes string);
bool matcher_finish(Matcher *matcher);

static inline uint32_t matcher_child(const Matcher *matcher, uint32_t node, uint8_t byte) {
    uint32_t child = matcher->nodes[node].child;
    while (child && matcher->nodes[child].byte != byte) child = matcher->nodes[child].sibling;
    return child;
}

static inline uint32_t matcher_next(const Matcher *matcher, uint32_t node, uint8_t byte) {
    for (; node; node = matcher->nodes[node].suffix) {
        uint32_t child = matcher_child(matcher, node, byte);
        if (child) return child;
    }
    return matcher->first_bytes[byte / 64] >> byte % 64 & 1 ? matcher_child(matcher, 0, byte) : 0;
}

/* Moves `node` over more text. Returns false if a string ends in it. */
static inline bool matcher_run(const Matcher *matcher, uint32_t *node, const uint8_t *at,
                               const uint8_t *end) {
    for (; at < end; at++)
        if ((*node = matcher_next(matcher, *node, *at)) && matcher->nodes[*node].is_match)
            return false;
    return true;
}

/* How many bytes at the text's end may be the start of a string. */
static inline size_t matcher_held(const Matcher *matcher, uint32_t node) {
    return node ? matcher->nodes[node].depth : 0;
}
