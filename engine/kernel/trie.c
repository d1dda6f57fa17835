/* Builds the double-array trie that trie.h describes. */
#include "trie.h"

#include <stdlib.h>

/* Only free slots this near the end are reused. That bounds the search, and keeps a key's nodes
 * close together. */
#define SEARCHED_NODES 512

/* A node whose children are not placed yet. Its keys are entries[first..last), which share their
 * first `depth` bytes. */
typedef struct {
    uint32_t node, first, last, depth;
} Pending;

typedef struct {
    uint64_t head; /* the first eight bytes as a number that sorts as they do */
    const uint8_t *bytes;
    uint32_t size, index;
} Entry;

static int compare(const void *left, const void *right) {
    const Entry *a = left, *b = right;
    if (a->head != b->head) return a->head < b->head ? -1 : 1;
    int order = memcmp(a->bytes, b->bytes, MIN(a->size, b->size));
    if (order) return order;
    return a->size != b->size ? (a->size < b->size ? -1 : 1) : (a->index < b->index ? -1 : 1);
}

static size_t sort_keys(const Strings *keys, const uint8_t *wanted, Entry *entries) {
    size_t count = 0;
    for (uint32_t i = 0; i < keys->count; i++) {
        size_t size = string_size(keys, i);
        if (!size || (wanted && !wanted[i])) continue;
        uint64_t head = load64(string_at(keys, i)) & UINT64_MAX >> (64 - 8 * MIN(size, 8));
        entries[count++] = (Entry){__builtin_bswap64(head), string_at(keys, i), (uint32_t)size, i};
    }
    qsort(entries, count, sizeof *entries, compare);
    return count;
}

/* Returns the nodes, after adding enough free slots to follow any byte from any base up to
 * `top`. */
static Node *nodes_up_to(Escape *escape, Buffer *nodes, size_t top) {
    while (nodes->size < (top + 257) * sizeof(Node))
        *(Node *)buffer_extend(escape, nodes, sizeof(Node)) = (Node){0, NO_NODE, NO_ID};
    return (Node *)nodes->data;
}

static bool fits(const Node *nodes, size_t base, const uint8_t *labels, size_t count) {
    for (size_t i = 0; i < count; i++)
        if (nodes[base + labels[i]].parent != NO_NODE) return false;
    return true;
}

void trie_build(Escape *escape, Trie *trie, const Strings *keys, const uint8_t *wanted,
                Buffer scratch[3]) {
    Entry *entries = buffer_reset(escape, &scratch[2], keys->count * sizeof(Entry));
    size_t count = sort_keys(keys, wanted, entries);
    Buffer *store = &scratch[0], *stack = &scratch[1];
    /* Slots below 256 stay free, so no base is negative and a leaf's base of 0 finds no child. */
    size_t first_free = 256, top = 256;
    store->size = 0;
    *(Pending *)buffer_reset(escape, stack, sizeof(Pending)) =
        (Pending){TRIE_ROOT, 0, (uint32_t)count, 0};

    while (stack->size) {
        stack->size -= sizeof(Pending);
        Pending pending = *(Pending *)(stack->data + stack->size);
        Node *nodes = nodes_up_to(escape, store, top);
        while (pending.first < pending.last && entries[pending.first].size == pending.depth)
            nodes[pending.node].value = entries[pending.first++].index;

        uint8_t labels[256];
        uint32_t firsts[257];
        size_t children = 0;
        for (uint32_t key = pending.first; key < pending.last; key++) {
            uint8_t label = entries[key].bytes[pending.depth];
            if (children && label == labels[children - 1]) continue;
            firsts[children] = key;
            labels[children++] = label;
        }
        if (!children) continue;
        firsts[children] = pending.last;

        first_free = MAX(first_free + SEARCHED_NODES, top) - SEARCHED_NODES;
        while (nodes[first_free].parent != NO_NODE) first_free++;
        size_t base = first_free - labels[0];
        while (!fits(nodes, base, labels, children)) base++;
        nodes[pending.node].base = (uint32_t)base;
        top = MAX(top, base + labels[children - 1] + 1);
        while (children--) {
            uint32_t child = (uint32_t)base + labels[children];
            nodes[child].parent = pending.node;
            *(Pending *)buffer_extend(escape, stack, sizeof(Pending)) =
                (Pending){child, firsts[children], firsts[children + 1], pending.depth + 1};
        }
    }
    trie->nodes = memcpy(table_new(escape, store->size), store->data, store->size);
}
