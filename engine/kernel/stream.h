/* A stream's fast path, which consumes the ids that only add text.
 *
 * Python defines what a stream does. When no text is held back, Python hands the stream to the
 * kernel, with a Passage that says how to treat the text that follows. The kernel declines any id
 * that would do more than add text, such as complete a stop string or a marker. Python then takes
 * the stream back.
 *
 * The text is checked for markers and escapes, then for stop strings, and then for trailing
 * whitespace. Each check holds back the end of what the one before it let through, so they all
 * share one buffer:
 *
 *     | released | whitespace | start of a stop string | start of a marker or an escape |
 *                ^ released                            ^ taken                          ^ size */
#pragma once

#include "decode.h"
#include "matcher.h"

/* The buffer's limits in bytes, with KEEPS_TEXT and without. The kernel declines an id that might
 * exceed them. */
#define MOST_KEPT 2048
#define MOST_PASSING 288
/* The most bytes that one id can release. JSON writes a control character in six bytes. */
#define MOST_RELEASED (6 * MOST_KEPT)

/* A passage's options. */
enum {
    WATCHES_STOPS = 1,
    KEEPS_TEXT = 2,   /* Python wants all the text when it takes the stream back */
    TRIMS_END = 4,    /* whitespace is held back until other text follows it */
    ESCAPES_TEXT = 8, /* text is released escaped, as the inside of a JSON string */
    IS_SILENT = 16,   /* nothing is released */
};

typedef struct {
    int options;
    const Matcher *markers; /* or NULL */
    /* If not 0, the text is in a string literal that this quote would end. */
    uint8_t quote;
    /* The characters that may follow a backslash in that literal. Such escapes are not changed. */
    const char *escapes;
} Passage;

/* The fields that most ids need come first, so a step of many streams loads less memory. */
typedef struct {
    const ByteTable *table;
    const Matcher *stops; /* or NULL */
    Ids declined_ids;     /* in ascending order */
    DecoderState state;
    uint32_t stop_node, marker_node;
    Passage passage;

    bool holds_stops; /* whether the start of a stop string is held back */
    /* An entry with the `skipped` trait gives no text, and one with the `declined` trait is
     * declined. Each is IS_SPECIAL or 0. */
    uint8_t skipped, declined;
    Buffer text;
    size_t taken, released;
    /* With KEEPS_TEXT, the number of characters decoded, and of those that are before `taken`. */
    size_t added_chars, taken_chars;
} Stream;

/* Starts a passage. The counts of characters start at `offset`. */
void stream_begin(Stream *stream, DecoderState state, Passage passage, size_t offset);

/* The slower part of `stream_take`, for the entry of an id that is not in `declined_ids`. */
bool stream_take_entry(Stream *stream, const Entry *entry, uint8_t scratch[MOST_RELEASED],
                       Bytes *released);

static inline bool ids_have(Ids ids, int32_t id) {
    const int32_t *at = ids.at;
    for (size_t count = ids.count; count > 1; count -= count / 2)
        if (at[count / 2] <= id) at += count / 2;
    return ids.count && *at == id;
}

/* Consumes an id, and sets `released` to its text, which may be in `scratch`. At least 16 bytes can
 * be read from the start of that text. To decline the id, it changes nothing and returns false. */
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
