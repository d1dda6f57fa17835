/* A stream's fast path: taking an id that changes nothing but the text.
 *
 * Python defines what a stream does. It hands a stream to the kernel when no text is held back,
 * with a Passage that says how the next text is treated. The kernel declines any id that would do
 * more, such as complete a stop string or a marker. Python then takes the stream back.
 *
 * Each stage holds back the end of the text that the stage before it lets through, so one buffer
 * serves them all:
 *
 *     | released | white space | start of a stop string | start of a marker or an escape |
 *                ^ released                             ^ taken                          ^ size */
#pragma once

#include "decode.h"
#include "matcher.h"

/* The buffer's limit, in bytes. Past it, the kernel declines. */
#define MOST_KEPT 2048
/* What one id can release. JSON spells a control character in six bytes. */
#define MOST_RELEASED (6 * MOST_KEPT)

/* A passage's options. */
enum {
    WATCHES_STOPS = 1,
    KEEPS_TEXT = 2,   /* Python wants all the text when it takes the stream back */
    TRIMS_END = 4,    /* white space waits until something follows it */
    ESCAPES_TEXT = 8, /* it is released as the inside of a JSON string */
    IS_SILENT = 16,   /* nothing is released */
};

typedef struct {
    int options;
    const Matcher *markers; /* or NULL */
    /* If not 0, the text is in a string literal that this quote would end. */
    uint8_t quote;
    /* The characters that may follow a backslash there. Those escapes are released unchanged. */
    const char *escapes;
} Passage;

typedef struct {
    const ByteTable *table;
    const Matcher *stops; /* or NULL */
    bool holds_stops;     /* whether the start of a stop string is held back */
    /* Entries with these traits give no text, or are declined. */
    uint8_t skipped, declined;
    Ids declined_ids; /* in ascending order */

    Passage passage;
    DecoderState state;
    uint32_t stop_node, marker_node;
    Buffer text;
    size_t taken, released;
    /* With KEEPS_TEXT, how many characters have come, and how many of those are taken. */
    size_t added_chars, taken_chars;
} Stream;

void stream_begin(Stream *stream, DecoderState state, Passage passage, size_t offset);

/* Asks for the memory that taking this id will need. */
static inline void stream_prefetch(const Stream *stream, int32_t id) {
    __builtin_prefetch(table_entry(stream->table, stream->state, id));
    __builtin_prefetch(stream->text.data);
    __builtin_prefetch(stream->stops);
}

/* Takes an id and gives the text that it releases, which may be in `scratch`. Or else declines,
 * changes nothing, and returns false. */
bool stream_take(Stream *stream, int32_t id, uint8_t scratch[MOST_RELEASED], Bytes *released);
