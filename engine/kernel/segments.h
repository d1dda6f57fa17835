/* A cache from the text between two added tokens to its ids.
 *
 * An agent sends its last prompt again with a little more, so most of its segments were encoded a
 * moment ago. Entries are written one after another around a ring, and the newest overwrite the
 * oldest. A hit compares the whole text, so a collision is only a miss. */
#pragma once

#include "base.h"

/* A shorter segment is encoded about as fast as it is looked up and kept. */
#define SHORTEST_SEGMENT 512

typedef struct {
    Buffer ring;
    size_t size;      /* of the ring, or 0 before its first use */
    uint64_t written; /* all the bytes that were ever put in the ring or skipped there */
    uint64_t *slots;  /* by hash, the value of `written` at the start of an entry */
    size_t slot_count;
} Segments;

/* The size that it is first given is the one that it keeps. The system maps it as it is used. */
void segments_prepare(Escape *escape, Segments *segments, size_t size);
void segments_free(Segments *segments);

/* Returns the slot for a text of at least SHORTEST_SEGMENT bytes. */
uint64_t *segments_slot(const Segments *segments, Bytes text);
/* Appends the text's ids to `out`, if the slot has them. */
bool segments_get(Escape *escape, const Segments *segments, uint64_t slot, Bytes text, Buffer *out);
void segments_put(Segments *segments, uint64_t *slot, Bytes text, Bytes ids);
