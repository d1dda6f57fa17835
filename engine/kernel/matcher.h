/* Watches a growing text for any of some strings, with an Aho-Corasick automaton over bytes.
 *
 * A matcher reports that a string may have appeared, and how much of the text's end could still
 * become one. Python then finds out which string it was, if any. So a matcher keeps only the start
 * of each string, and stays small however long the strings are. */
#pragma once

#include "base.h"

/* How many bytes of each string are kept. */
#define MATCHED_START 32

/* A prefix of some string. The empty one is node 0, which is no node's child or sibling. */
typedef struct {
    uint32_t child, sibling;
    uint32_t suffix; /* the longest proper suffix that is a node too */
    uint8_t byte, depth;
    bool is_match;
} Prefix;

/* The positions at which a byte occurs in the strings. If a string has only one byte, every byte
 * counts as a possible second one. */
enum { CAN_BE_FIRST = 1, CAN_BE_SECOND = 2 };

typedef struct {
    Prefix *nodes;
    uint32_t count;
    uint8_t places[256]; /* by byte */
} Matcher;

/* `matcher_start` makes room for strings whose kept bytes add up to `size`. Add the strings, and
 * then call `matcher_finish`. Both return false if there is no memory. */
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

/* Returns whether a string may start in this text. This quick test rules out most tokens. */
static inline bool matcher_may_start(const Matcher *matcher, Bytes text) {
    bool after_first = false, has_pair = false;
    for (size_t i = 0; i < text.size; i++) {
        uint8_t places = matcher->places[text.at[i]];
        has_pair |= after_first & !!(places & CAN_BE_SECOND);
        after_first = places & CAN_BE_FIRST;
    }
    return has_pair | after_first;
}

/* Advances `node` over more text. Returns false if a string ends in that text. */
static inline bool matcher_run(const Matcher *matcher, uint32_t *node, const uint8_t *at,
                               const uint8_t *end) {
    if (!*node && !matcher_may_start(matcher, (Bytes){at, (size_t)(end - at)})) return true;
    for (; at < end; at++) {
        *node = matcher_next(matcher, *node, *at);
        if (matcher->nodes[*node].is_match) return false;
    }
    return true;
}

/* Returns how many bytes at the text's end may be the start of a string. */
static inline size_t matcher_held(const Matcher *matcher, uint32_t node) {
    return node ? matcher->nodes[node].depth : 0;
}
