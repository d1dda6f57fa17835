/* Implements the fast path that stream.h describes. */
#include "stream.h"

#include <ctype.h>

void stream_begin(Stream *stream, DecoderState state, Passage passage, size_t offset) {
    stream->state = state;
    stream->passage = passage;
    stream->stop_node = stream->marker_node = 0;
    stream->text.size = stream->taken = stream->released = 0;
    stream->added_chars = stream->taken_chars = offset;
}

/* Keeps only the text that may start a stop string. Python needs that even if it was released. */
static void drop_old_text(Stream *stream) {
    size_t kept = matcher_held(stream->stops, stream->stop_node), old = stream->text.size - kept;
    if (kept) memmove(stream->text.data, stream->text.data + old, kept);
    stream->text.size = stream->taken = kept;
    stream->released -= old;
}

/* Moves `end` back to the start of an unfinished escape, if there is one. Returns false at the
 * closing quote, and at an escape that the passage does not allow. */
static bool scan_literal(const Passage *passage, const uint8_t *text, size_t at, size_t *end) {
    for (size_t length; at < *end; at += length) {
        length = 1;
        if (text[at] == passage->quote) return false;
        if (text[at] != '\\') continue;
        size_t left = *end - at;
        if (left > 1 && !(text[at + 1] && strchr(passage->escapes, text[at + 1]))) return false;
        length = left > 1 && text[at + 1] == 'u' ? 6 : 2;
        for (size_t i = 2; i < MIN(length, left); i++)
            if (!isxdigit(text[at + i])) return false;
        if (length > left) *end = at;
    }
    return true;
}

/* This matches Python's str.isspace. */
static bool is_white_space(uint32_t c) {
    if (c <= ' ') return c >= 0x1C || ('\t' <= c && c <= '\r');
    if (c < 0x2000) return c == 0x85 || c == 0xA0 || c == 0x1680;
    return c <= 0x200A || c == 0x2028 || c == 0x2029 || c == 0x202F || c == 0x205F || c == 0x3000;
}

static size_t before_white_space(const uint8_t *text, size_t start, size_t end) {
    while (end > start && is_white_space(char_at(text + char_before(text, end))))
        end = char_before(text, end);
    return end;
}

/* Escapes text as json.dumps does inside a string. A literal's own escapes are already valid JSON,
 * and are copied unchanged. */
static Bytes escaped(Bytes text, bool is_literal, uint8_t *scratch) {
    static const char LETTERS[] = {['\b'] = 'b', ['\t'] = 't', ['\n'] = 'n', ['\f'] = 'f',
                                   ['\r'] = 'r', ['"'] = '"',  ['\\'] = '\\'};
    uint8_t *out = scratch;
    for (size_t i = 0; i < text.size; i++) {
        uint8_t byte = text.at[i];
        if (byte >= ' ' && byte != '"' && byte != '\\') {
            *out++ = byte;
            continue;
        }
        *out++ = '\\';
        if (byte == '\\' && is_literal) {
            *out++ = text.at[++i];
        } else if (LETTERS[byte]) {
            *out++ = (uint8_t)LETTERS[byte];
        } else {
            memcpy(out, (char[]){'u', '0', '0', "01"[byte / 16], "0123456789abcdef"[byte % 16]}, 5);
            out += 5;
        }
    }
    return (Bytes){scratch, (size_t)(out - scratch)};
}

static size_t count_chars(const uint8_t *text, size_t start, size_t end) {
    size_t count = 0;
    for (size_t at = start; at < end; at++) count += !is_continuation(text[at]);
    return count;
}

bool stream_take_entry(Stream *stream, const Entry *entry, uint8_t scratch[MOST_RELEASED],
                       Bytes *released) {
    const Passage *passage = &stream->passage;
    if (entry->traits & stream->declined) return false;
    if (!(passage->options & KEEPS_TEXT)) drop_old_text(stream);
    size_t old_size = stream->text.size, room = most_text(stream->table, entry);
    size_t limit = passage->options & KEEPS_TEXT ? MOST_KEPT : MOST_PASSING;
    if (old_size + room > limit || !buffer_has_room(&stream->text, room)) return false;

    DecoderState state = stream->state;
    uint32_t marker_node = stream->marker_node, stop_node = stream->stop_node;
    uint8_t *text = stream->text.data;
    uint8_t *last = decode_entry(stream->table, &state, entry, stream->skipped, text + old_size);
    size_t size = (size_t)(last - text), taken = size;
    if (passage->markers) {
        if (!matcher_run(passage->markers, &marker_node, text + old_size, last)) return false;
        taken -= matcher_held(passage->markers, marker_node);
    }
    if (passage->quote && !scan_literal(passage, text, stream->taken, &taken)) return false;
    size_t end = taken;
    if (passage->options & WATCHES_STOPS && stream->stops) {
        if (!matcher_run(stream->stops, &stop_node, text + stream->taken, text + taken))
            return false;
        if (stream->holds_stops) end -= matcher_held(stream->stops, stop_node);
    }
    if (passage->options & TRIMS_END) end = before_white_space(text, stream->released, end);

    *released = (Bytes){text + stream->released, end - stream->released};
    if (passage->options & IS_SILENT) released->size = 0;
    if (passage->options & ESCAPES_TEXT) *released = escaped(*released, passage->quote, scratch);
    if (passage->options & KEEPS_TEXT) {
        stream->added_chars += count_chars(text, old_size, size);
        stream->taken_chars += count_chars(text, stream->taken, taken);
    }
    stream->state = state;
    stream->marker_node = marker_node, stream->stop_node = stop_node;
    stream->text.size = size, stream->taken = taken, stream->released = end;
    return true;
}
