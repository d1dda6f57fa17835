/* Builds the automaton that matcher.h describes. */
#include "matcher.h"

#include <stdlib.h>

bool matcher_start(Matcher *matcher, size_t size) {
    *matcher = (Matcher){size < UINT32_MAX ? calloc(size + 1, sizeof(Prefix)) : NULL, 1, {0}};
    return matcher->nodes;
}

void matcher_add(Matcher *matcher, Bytes string) {
    Prefix *nodes = matcher->nodes;
    uint32_t node = 0;
    for (uint8_t depth = 1; depth <= MIN(string.size, MATCHED_START); depth++) {
        uint8_t byte = string.at[depth - 1];
        uint32_t child = matcher_child(matcher, node, byte);
        if (!child) {
            child = matcher->count++;
            nodes[child] = (Prefix){.sibling = nodes[node].child, .byte = byte, .depth = depth};
            nodes[node].child = child;
        }
        if (depth <= 2) matcher->places[byte] |= depth == 1 ? CAN_BE_FIRST : CAN_BE_SECOND;
        node = child;
    }
    nodes[node].is_match = true;
    for (size_t byte = 0; string.size == 1 && byte < 256; byte++)
        matcher->places[byte] |= CAN_BE_SECOND;
}

/* A node's suffix is shorter than the node, so the nodes are linked in order of depth. */
bool matcher_finish(Matcher *matcher) {
    Prefix *nodes = matcher->nodes;
    uint32_t *queue = calloc(matcher->count, sizeof *queue), queued = 1;
    if (!queue) return false;
    for (uint32_t i = 0; i < queued; i++) {
        uint32_t parent = queue[i];
        for (uint32_t child = nodes[parent].child; child; child = nodes[child].sibling) {
            Prefix *node = &nodes[queue[queued++] = child];
            if (!parent) continue;
            node->suffix = matcher_next(matcher, nodes[parent].suffix, node->byte);
            node->is_match |= nodes[node->suffix].is_match;
        }
    }
    free(queue);
    return true;
}
