/* A cache from segments to their ids. A segment is the text between two added tokens.
 *
 * An agent sends its last prompt again with a little more, so most of its segments were encoded a
 * moment ago. A segment is stored only when it is seen for the second time, so one that never
 * recurs costs no copy and evicts no entry. Entries are written one after another into a ring
 * buffer, and the newest overwrite the oldest. A hit compares the whole text, so a hash collision
 * only causes a miss. */
#pragma once

#include "base.h"

/* A shorter segment can be encoded about as fast as it can be looked up and stored. */
#define SHORTEST_SEGMENT 256

typedef struct {
    uint64_t hash;  /* of the last segment that hashed to this slot */
    uint64_t start; /* the value of `written` where its entry starts, or 0 if it has none */
} Slot;

typedef struct {
    Buffer ring;
    size_t size;      /* of the ring, or 0 before its first use */
    uint64_t written; /* all the bytes that were ever put in the ring or skipped there */
    Slot *slots;
    size_t slot_count;
} Segments;

/* Allocates the cache on the first call, and ignores `size` after that. The system provides the
 * ring's pages only as they are used. */
void segments_prepare(Escape *escape, Segments *segments, size_t size);
void segments_free(Segments *segments);

/* Records that a text of at least SHORTEST_SEGMENT bytes was seen. Returns its slot, or NULL if
 * this is the first time. */
Slot *segments_note(Segments *segments, Bytes text);
/* Appends the text's ids to `out`, or returns false if the slot does not have them. */
bool segments_get(Escape *escape, const Segments *segments, const Slot *slot, Bytes text,
                  Buffer *out);
void segments_put(Segments *segments, Slot *slot, Bytes text, Bytes ids);
