/* Builds a new text from an old one, and keeps the marks and origins in step with the bytes. */
#pragma once

#include "work.h"

/* Reads `from` and writes a new text into `store`. */
typedef struct {
    Work *work;
    const Text *from;
    Store *store;
    uint8_t mark; /* for the next byte written */
} Editor;

static inline Editor editor_open(Work *work, const Text *from, Store *store) {
    store->bytes.size = store->marks.size = store->origins.size = 0;
    return (Editor){work, from, store, CUT};
}

/* Makes `text` refer to the new text. */
static inline void editor_close(Editor *editor, Text *text) {
    Store *store = editor->store;
    if (store->bytes.size > INT32_MAX) fail(&editor->work->escape, OUT_OF_MEMORY);
    text->bytes = store->bytes.data;
    text->marks = store->marks.data;
    text->size = store->bytes.size;
    if (text->origins) text->origins = (uint32_t *)store->origins.data;
}

/* Appends bytes in blocks of 16. Most runs have only a few bytes, for which a call to memcpy would
 * cost more than a whole block does. */
static inline void write_bytes(Editor *editor, const uint8_t *bytes, size_t size) {
    uint8_t *out = buffer_extend(&editor->work->escape, &editor->store->bytes, size);
    uint8_t *marks = buffer_extend(&editor->work->escape, &editor->store->marks, size);
    for (size_t at = 0; at < size; at += 16) {
        memcpy(out + at, bytes + at, 16);
        memset(marks + at, 0, 16);
    }
    work_charge(editor->work, 4 + size / 4);
    *marks = editor->mark;
    editor->mark = size ? 0 : editor->mark;
}

/* Copies a range of the old text unchanged. */
static inline void keep(Editor *editor, size_t start, size_t end) {
    write_bytes(editor, editor->from->bytes + start, end - start);
    if (!editor->from->origins) return;
    size_t size = (end - start) * sizeof(uint32_t);
    buffer_add(&editor->work->escape, &editor->store->origins, editor->from->origins + start, size);
}

/* Appends new bytes, whose origin is that of the old byte at `source`. The new bytes need slack
 * after them. */
static inline void insert(Editor *editor, const uint8_t *bytes, size_t size, size_t source) {
    write_bytes(editor, bytes, size);
    if (!editor->from->origins) return;
    uint32_t *origins =
        buffer_extend(&editor->work->escape, &editor->store->origins, size * sizeof *origins);
    for (size_t at = 0; at < size; at++) origins[at] = editor->from->origins[source];
}
