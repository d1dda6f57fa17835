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

/* The buffer's limits in bytes, with KEEPS_TEXT and without. Past them, the kernel declines. */
#define MOST_KEPT 2048
#define MOST_PASSING 288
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

/* The fields that most ids need come first, so that a step of many streams waits for less memory.
 */
typedef struct {
    const ByteTable *table;
    const Matcher *stops; /* or NULL */
    Ids declined_ids;     /* in ascending order */
    DecoderState state;
    uint32_t stop_node, marker_node;
    Passage passage;

    bool holds_stops; /* whether the start of a stop string is held back */
    /* Entries with these traits give no text, or are declined. Each is IS_SPECIAL or 0. */
    uint8_t skipped, declined;
    Buffer text;
    size_t taken, released;
    /* With KEEPS_TEXT, how many characters have come, and how many of those are taken. */
    size_t added_chars, taken_chars;
} Stream;

void stream_begin(Stream *stream, DecoderState state, Passage passage, size_t offset);

/* As `stream_take`, for the entry of any id that is not among the declined ones. */
bool stream_take_entry(Stream *stream, const Entry *entry, uint8_t scratch[MOST_RELEASED],
                       Bytes *released);

static inline bool ids_have(Ids ids, int32_t id) {
    const int32_t *at = ids.at;
    for (size_t count = ids.count; count > 1; count -= count / 2)
        if (at[count / 2] <= id) at += count / 2;
    return ids.count && *at == id;
}

/* Takes an id and gives the text that it releases, which may be in `scratch`. Or else declines,
 * changes nothing, and returns false. A block of 16 bytes may be read from the text's start. */
static inline bool stream_take(Stream *stream, int32_t id, uint8_t scratch[MOST_RELEASED],
                               Bytes *released) {
    const Entry *entry = table_entry(stream->table, stream->state, id);
    if (ids_have(stream->declined_ids, id)) return false;
    /* Nearly every id of a plain stream releases its own bytes, and changes nothing. */
    bool is_plain = stream->passage.options == WATCHES_STOPS;
    bool is_at_rest = !stream->state.word && !stream->stop_node;
    bool is_text = (entry->traits & (IS_TEXT | IS_SPECIAL)) == IS_TEXT;
    if (LIKELY(is_plain && is_at_rest && is_text && entry->size != IS_LONG)) {
        *released = (Bytes){entry->bytes, entry->size};
        if (!stream->stops || !matcher_may_start(stream->stops, *released)) return true;
    }
    return stream_take_entry(stream, entry, scratch, released);
}
