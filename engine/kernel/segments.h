/* A cache from the text between two added tokens to its ids.
 *
 * An agent sends its last prompt again with a little more, so most of its segments were encoded a
 * moment ago. A segment is kept only when it comes for the second time, so one that never returns
 * costs no copy and pushes out nothing. Entries are written one after another around a ring, and
 * the newest overwrite the oldest. A hit compares the whole text, so a collision is only a miss. */
#pragma once

#include "base.h"

/* A shorter segment is encoded about as fast as it is looked up and kept. */
#define SHORTEST_SEGMENT 256

typedef struct {
    uint64_t hash;  /* of the last segment that came here */
    uint64_t start; /* the value of `written` where its entry starts, or 0 if it has none */
} Slot;

typedef struct {
    Buffer ring;
    size_t size;      /* of the ring, or 0 before its first use */
    uint64_t written; /* all the bytes that were ever put in the ring or skipped there */
    Slot *slots;
    size_t slot_count;
} Segments;

/* The size that it is first given is the one that it keeps. The system maps it as it is used. */
void segments_prepare(Escape *escape, Segments *segments, size_t size);
void segments_free(Segments *segments);

/* Notes a text of at least SHORTEST_SEGMENT bytes. Returns its slot, or NULL if it is new. */
Slot *segments_note(Segments *segments, Bytes text);
/* Appends the text's ids to `out`, if the slot has them. */
bool segments_get(Escape *escape, const Segments *segments, const Slot *slot, Bytes text,
                  Buffer *out);
void segments_put(Segments *segments, Slot *slot, Bytes text, Bytes ids);
