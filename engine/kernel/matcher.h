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

/* Where in a string a byte can be. After a string of one byte, any byte counts as the second. */
enum { CAN_BE_FIRST = 1, CAN_BE_SECOND = 2 };

typedef struct {
    Prefix *nodes;
    uint32_t count;
    uint8_t places[256]; /* by byte */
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
    uint32_t child;
    while (!(child = matcher_child(matcher, node, byte)) && node)
        node = matcher->nodes[node].suffix;
    return child;
}

/* Whether a string may start in a text. In most tokens none can. */
static inline bool matcher_may_start(const Matcher *matcher, Bytes text) {
    bool after_first = false, has_pair = false;
    for (size_t i = 0; i < text.size; i++) {
        uint8_t places = matcher->places[text.at[i]];
        has_pair |= after_first & !!(places & CAN_BE_SECOND);
        after_first = places & CAN_BE_FIRST;
    }
    return has_pair | after_first;
}

/* Moves `node` over more text. Returns false if a string ends in it. */
static inline bool matcher_run(const Matcher *matcher, uint32_t *node, const uint8_t *at,
                               const uint8_t *end) {
    if (!*node && !matcher_may_start(matcher, (Bytes){at, (size_t)(end - at)})) return true;
    for (; at < end; at++) {
        *node = matcher_next(matcher, *node, *at);
        if (matcher->nodes[*node].is_match) return false;
    }
    return true;
}

/* How many bytes at the text's end may be the start of a string. */
static inline size_t matcher_held(const Matcher *matcher, uint32_t node) {
    return node ? matcher->nodes[node].depth : 0;
}
