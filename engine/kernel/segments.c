/* Implements the segment cache that segments.h describes. */
#include "segments.h"

#include <stdlib.h>

/* Roughly the smallest size of a text and its ids together. */
#define SMALLEST_ENTRY (2 * SHORTEST_SEGMENT)

/* An entry in the ring is this header, then the text, then the ids. */
typedef struct {
    size_t text_size, ids_size;
} Header;

void segments_prepare(Escape *escape, Segments *segments, size_t size) {
    if (segments->size) return;
    size_t slot_count = size / SMALLEST_ENTRY + 1;
    Slot *slots = NULL;
    if (!buffer_reserve(&segments->ring, size) || !(slots = calloc(slot_count, sizeof *slots)))
        fail(escape, OUT_OF_MEMORY);
    /* `written` starts at twice the size, so a slot whose start is 0 looks overwritten. */
    *segments = (Segments){segments->ring, size, 2 * (uint64_t)size, slots, slot_count};
}

void segments_free(Segments *segments) {
    buffer_free(&segments->ring);
    free(segments->slots);
}

Slot *segments_note(Segments *segments, Bytes text) {
    /* The hash has two independent chains, because each multiplication waits for the one before. */
    const uint8_t *last = text.at + text.size - 32;
    uint64_t a = mix(load64(last), load64(last + 8)), b = mix(load64(last + 16), load64(last + 24));
    for (const uint8_t *at = text.at; at < last; at += 32) {
        a = mix(a ^ load64(at), load64(at + 8));
        b = mix(b ^ load64(at + 16), load64(at + 24));
    }
    uint64_t hash = mix(a, b);
    Slot *slot = &segments->slots[hash % segments->slot_count];
    if (slot->hash == hash) return slot;
    *slot = (Slot){hash, 0};
    return NULL;
}

bool segments_get(Escape *escape, const Segments *segments, const Slot *slot, Bytes text,
                  Buffer *out) {
    if (segments->written - slot->start > segments->size) return false;
    const uint8_t *entry = segments->ring.data + slot->start % segments->size;
    Header header;
    memcpy(&header, entry, sizeof header);
    entry += sizeof header;
    if (header.text_size != text.size || memcmp(entry, text.at, text.size)) return false;
    buffer_add(escape, out, entry + text.size, header.ids_size);
    return true;
}

void segments_put(Segments *segments, Slot *slot, Bytes text, Bytes ids) {
    Header header = {text.size, ids.size};
    size_t size = sizeof header + text.size + ids.size;
    if (size > segments->size / 4) return; /* It would evict too many others. */
    size_t room = segments->size - segments->written % segments->size;
    if (size > room) segments->written += room;
    uint8_t *entry = segments->ring.data + segments->written % segments->size;
    memcpy(entry, &header, sizeof header);
    memcpy(entry + sizeof header, text.at, text.size);
    memcpy(entry + sizeof header + text.size, ids.at, ids.size);
    slot->start = segments->written;
    segments->written += size;
}
