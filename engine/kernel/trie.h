/* A double-array trie: following a byte is one addition and one comparison. */
#pragma once

#include "base.h"

#define TRIE_ROOT 0
#define NO_NODE UINT32_MAX

typedef struct {
    uint32_t base;   /* the child for byte b, if there is one, is node base + b */
    uint32_t parent; /* NO_NODE in a free slot */
    uint32_t value;  /* the index of the key that ends here, or NO_ID */
} Node;

typedef struct {
    Node *nodes;
} Trie;

/* Builds a trie of the keys that `wanted` marks, or of all if it is NULL. Of two equal keys, the
 * later one wins. */
void trie_build(Escape *escape, Trie *trie, const Strings *keys, const uint8_t *wanted,
                Buffer scratch[3]);

static inline uint32_t trie_child(const Trie *trie, uint32_t node, uint8_t byte) {
    uint32_t child = trie->nodes[node].base + byte;
    return trie->nodes[child].parent == node ? child : NO_NODE;
}

static inline uint32_t trie_walk(const Trie *trie, const uint8_t *bytes, size_t size) {
    uint32_t node = TRIE_ROOT;
    for (size_t at = 0; at < size && node != NO_NODE; at++)
        node = trie_child(trie, node, bytes[at]);
    return node;
}

static inline uint32_t trie_find(const Trie *trie, const uint8_t *bytes, size_t size) {
    uint32_t node = trie_walk(trie, bytes, size);
    return node == NO_NODE ? NO_ID : trie->nodes[node].value;
}

/* Returns the value of the longest key below `node` that the text has at `at`, or NO_ID. If there
 * is such a key, it sets `end` to where the key ends. */
static inline uint32_t trie_longest(const Trie *trie, uint32_t node, const uint8_t *bytes,
                                    size_t at, size_t size, size_t *end) {
    uint32_t value = NO_ID;
    while (at < size && (node = trie_child(trie, node, bytes[at++])) != NO_NODE) {
        bool is_key = trie->nodes[node].value != NO_ID;
        value = is_key ? trie->nodes[node].value : value;
        *end = is_key ? at : *end;
    }
    return value;
}
