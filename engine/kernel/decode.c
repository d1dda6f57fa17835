/* Decodes ids with the table that decode.h describes. */
#include "decode.h"

static const uint8_t REPLACEMENT[] = {0xEF, 0xBF, 0xBD};

static uint8_t *put_replacements(DecoderState *state, size_t count, uint8_t *out) {
    for (size_t i = 0; i < count; i++, out += sizeof REPLACEMENT)
        memcpy(out, REPLACEMENT, sizeof REPLACEMENT);
    state->place = PAST_FIRST;
    state->left_to_strip = 0;
    return out;
}

static void forget_unfinished(DecoderState *state) {
    memset(state->unfinished, 0, sizeof state->unfinished);
    state->unfinished_size = 0;
}

uint8_t *decode_settle(const ByteTable *table, DecoderState *state, uint8_t *out) {
    if (!state->unfinished_size) return out;
    /* ByteFallback replaces each byte, and ByteLevel the unfinished character as a whole. */
    size_t count = table->reading == AS_BYTE_TOKENS ? state->unfinished_size : 1;
    forget_unfinished(state);
    return put_replacements(state, count, out);
}

static uint8_t *put_ascii(const ByteTable *table, DecoderState *state, uint8_t byte, uint8_t *out) {
    if (state->left_to_strip && byte == table->stripped_byte) {
        state->left_to_strip--;
        return out;
    }
    state->left_to_strip = 0;
    *out = byte;
    return out + 1;
}

/* Writes the character that the state has just completed. */
static uint8_t *put_finished(const ByteTable *table, DecoderState *state, bool from_byte_tokens,
                             uint8_t *out) {
    Bytes mark = table->space_mark;
    size_t size = state->unfinished_size;
    memcpy(out, state->unfinished, sizeof state->unfinished);
    forget_unfinished(state);
    if (from_byte_tokens && size == mark.size && !memcmp(out, mark.at, size))
        return state->place == IN_FIRST_RUN ? out : put_ascii(table, state, ' ', out);
    state->left_to_strip = 0;
    return out + size;
}

/* Returns whether the byte can continue the unfinished character. UTF-8 forbids overlong forms,
 * surrogates and values past U+10FFFF, and the second byte reveals each of those. */
static bool continues(const DecoderState *state, uint8_t byte) {
    uint8_t lead = state->unfinished_size == 1 ? state->unfinished[0] : 0;
    uint8_t least = lead == 0xE0 ? 0xA0 : lead == 0xF0 ? 0x90 : 0x80;
    uint8_t most = lead == 0xED ? 0x9F : lead == 0xF4 ? 0x8F : 0xBF;
    return least <= byte && byte <= most;
}

uint8_t *decode_bytes(const ByteTable *table, DecoderState *state, const Entry *entry,
                      uint8_t *out) {
    if (!(entry->traits & IN_VOCABULARY)) return out;
    bool is_byte_token = entry->traits & IS_BYTE_TOKEN;
    if (!is_byte_token) {
        if (table->reading == AS_BYTE_TOKENS) out = decode_settle(table, state, out);
        state->place = PAST_FIRST;
    } else if (state->place == BEFORE_FIRST) {
        state->place = IN_FIRST_RUN;
    }
    Bytes bytes = entry_bytes(table, entry);
    for (size_t i = 0; i < bytes.size; i++) {
        uint8_t byte = bytes.at[i];
        if (state->unfinished_size && !continues(state, byte))
            out = decode_settle(table, state, out);
        if (byte < 0x80) {
            out = put_ascii(table, state, byte, out);
        } else if (state->unfinished_size || (0xC2 <= byte && byte <= 0xF4)) {
            state->unfinished[state->unfinished_size++] = byte;
            if (state->unfinished_size == char_size(state->unfinished[0]))
                out = put_finished(table, state, is_byte_token, out);
        } else {
            out = put_replacements(state, 1, out);
        }
    }
    return out;
}

bool decode_ids(const ByteTable *table, DecoderState *state, Ids ids, Buffer *out) {
    for (size_t i = 0; i < ids.count; i++) {
        const Entry *entry = table_entry(table, *state, ids.at[i]);
        if (!buffer_has_room(out, most_text(table, entry))) return false;
        uint8_t *end = decode_entry(table, state, entry, ids.skipped, out->data + out->size);
        out->size = (size_t)(end - out->data);
    }
    return true;
}

/* The output grows for this many short entries at a time. */
#define BLOCK 1024
#define PREFETCH_DISTANCE 16

static bool join_block(const ByteTable *table, Ids ids, Buffer *out, uint8_t *traits) {
    const Entry *entries = table->entries;
    size_t count = table->count, room = ids.count * sizeof(Entry);
    uint8_t seen = 0;
    if (!buffer_has_room(out, room)) return false;
    uint8_t *at = out->data + out->size;
    for (size_t i = 0; i < ids.count; i++) {
        size_t ahead = MIN(i + PREFETCH_DISTANCE, ids.count - 1);
        __builtin_prefetch(entries + MIN((uint32_t)ids.at[ahead], count));
        const Entry *entry = entries + MIN((uint32_t)ids.at[i], count);
        size_t size = entry->size;
        seen |= entry->traits;
        if (entry->traits & ids.skipped) continue;
        if (LIKELY(size != IS_LONG)) {
            memcpy(at, entry, sizeof *entry);
            at += size;
            continue;
        }
        Bytes bytes = entry_bytes(table, entry);
        out->size = (size_t)(at - out->data);
        if (!buffer_has_room(out, bytes.size + room)) return false;
        at = (uint8_t *)memcpy(out->data + out->size, bytes.at, bytes.size) + bytes.size;
    }
    out->size = (size_t)(at - out->data);
    *traits |= seen;
    return true;
}

bool decode_joining(const ByteTable *table, Ids ids, Buffer *out, uint8_t *traits) {
    DecoderState state = decode_start(table);
    /* The start of a text has its own rules, so ids are decoded one by one until it has passed. */
    for (size_t done = 0, count; done < ids.count; done += count) {
        count = state.word ? 1 : MIN(BLOCK, ids.count - done);
        Ids some = {ids.at + done, count, ids.skipped};
        if (!(state.word ? decode_ids(table, &state, some, out)
                         : join_block(table, some, out, traits)))
            return false;
    }
    if (state.unfinished_size) *traits |= NEEDS_CONTEXT;
    return true;
}
