/* Turns ids into text, for a decoder under which each id has fixed bytes.
 *
 * _decoding/compiled.py decides which decoders qualify. The transducers in Python define the
 * result, and this code must give the same text. */
#pragma once

#include "base.h"

/* How a token's text is read as bytes. */
typedef enum {
    AS_TEXT,
    AS_ALPHABET,    /* each character stands for a byte, as in ByteLevel */
    AS_BYTE_TOKENS, /* `<0xNN>` stands for a byte, as in ByteFallback */
} Reading;

/* The flags in an entry's `traits`. */
enum {
    IN_VOCABULARY = 1,
    IS_SPECIAL = 2,
    IS_TEXT = 4, /* the token is whole characters, and is not a byte token */
    IS_BYTE_TOKEN = 8,
    NEEDS_CONTEXT = 16, /* joining its bytes to its neighbours' may give valid but wrong text */
};

/* The flags that Python gives each token when it builds a table, in addition to IS_SPECIAL. */
enum { IS_ABSENT = 32, IS_VERBATIM = 64 /* the token is text, whatever the Reading is */ };

#define IS_LONG 0xFF

/* One id's bytes. A long entry instead holds a 32-bit offset into `long_bytes` and a 32-bit
 * size. */
typedef struct {
    uint8_t bytes[14];
    uint8_t size; /* or IS_LONG */
    uint8_t traits;
} Entry;

typedef struct {
    Reading reading;
    /* Each array has an extra, empty entry at index `count`, which every unknown id gets. */
    Entry *entries, *first_entries; /* the second, if not NULL, is for a text's first token */
    size_t count;
    Buffer long_bytes;
    /* A character, such as U+2581, that becomes a space when byte tokens form it. It may be
     * empty. */
    Bytes space_mark;
    /* Up to `strip_count` copies of this byte are removed from the start of the text. */
    uint8_t stripped_byte, strip_count;
} ByteTable;

/* Where the decoder is in a text. A run of valid byte tokens counts as one token, so the whole run
 * can be the first token. */
enum { PAST_FIRST, IN_FIRST_RUN, BEFORE_FIRST };

/* A decoder's whole state. `word` is 0 between characters in the middle of a text. */
typedef union {
    uint64_t word;
    struct {
        uint8_t unfinished[4], unfinished_size;
        uint8_t place, left_to_strip;
    };
} DecoderState;

/* Converts a token from ByteLevel's alphabet to bytes, or returns false if it has any other
 * character. It reads one byte past the token, so the token must be in a Strings, which is
 * padded. */
bool unspell(Bytes token, uint8_t *out, size_t *size);

/* Fills an entry from a token's UTF-8. Returns false if there is no memory. */
bool table_set(ByteTable *table, Entry *entry, Bytes token, Reading reading);

static inline DecoderState decode_start(const ByteTable *table) {
    DecoderState state = {0};
    state.place = table->first_entries ? BEFORE_FIRST : PAST_FIRST;
    state.left_to_strip = table->strip_count;
    return state;
}

static inline const Entry *table_entry(const ByteTable *table, DecoderState state, int32_t id) {
    bool is_first = state.place == BEFORE_FIRST && table->first_entries;
    return (is_first ? table->first_entries : table->entries) + MIN((uint32_t)id, table->count);
}

static inline Bytes entry_bytes(const ByteTable *table, const Entry *entry) {
    if (LIKELY(entry->size != IS_LONG)) return (Bytes){entry->bytes, entry->size};
    uint64_t place = load64(entry->bytes);
    return (Bytes){table->long_bytes.data + (uint32_t)place, place >> 32};
}

/* Returns the most bytes of text that an entry can give. Each of its bytes, and each byte of an
 * unfinished character, may become U+FFFD, which takes three. */
static inline size_t most_text(const ByteTable *table, const Entry *entry) {
    return 3 * (entry_bytes(table, entry).size + 3);
}

/* Decodes one entry byte by byte. Writes the text at `out`, and returns where it ends. */
uint8_t *decode_bytes(const ByteTable *table, DecoderState *state, const Entry *entry,
                      uint8_t *out);
/* Replaces an unfinished character with U+FFFD, and returns where the text ends. */
uint8_t *decode_settle(const ByteTable *table, DecoderState *state, uint8_t *out);

/* Decodes one entry, unless it has a `skipped` trait. `out` needs room for `most_text` and
 * SLACK. */
static inline uint8_t *decode_entry(const ByteTable *table, DecoderState *state, const Entry *entry,
                                    uint8_t skipped, uint8_t *out) {
    if (entry->traits & skipped) return out;
    if (!LIKELY(entry->traits & IS_TEXT && entry->size != IS_LONG && !state->word))
        return decode_bytes(table, state, entry, out);
    memcpy(out, entry, sizeof *entry);
    return out + entry->size;
}

typedef struct {
    const int32_t *at;
    size_t count;
    uint8_t skipped; /* entries with any of these traits give no text */
} Ids;

/* Appends the ids' text to `out`. Returns false if there is no memory. */
bool decode_ids(const ByteTable *table, DecoderState *state, Ids ids, Buffer *out);
/* Decodes a whole sequence more quickly, by concatenating its entries' bytes, and adds the entries'
 * traits to `traits`. The text is right only if it is valid UTF-8 and `traits` lacks NEEDS_CONTEXT.
 * Returns false if there is no memory. */
bool decode_joining(const ByteTable *table, Ids ids, Buffer *out, uint8_t *traits);
