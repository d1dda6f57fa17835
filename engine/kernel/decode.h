/* Ids to text, for a decoder under which each id has fixed bytes.
 *
 * _decoding/compiled.py decides which decoders those are. The transducers define the result. */
#pragma once

#include "base.h"

/* How a token's text is read as bytes. */
typedef enum {
    AS_TEXT,
    AS_ALPHABET,    /* each character stands for a byte, as in ByteLevel */
    AS_BYTE_TOKENS, /* `<0xNN>` stands for a byte, as in ByteFallback */
} Reading;

/* An entry's traits. */
enum {
    IN_VOCABULARY = 1,
    IS_SPECIAL = 2,
    IS_TEXT = 4, /* it is whole characters, and not a byte token */
    IS_BYTE_TOKEN = 8,
    NEEDS_CONTEXT = 16, /* joining its bytes to its neighbours' may give valid but wrong text */
};

/* What Python says of a token when a table is built, beside IS_SPECIAL. */
enum { IS_ABSENT = 32, IS_VERBATIM = 64 /* it is text, whatever the table's reading */ };

#define IS_LONG 0xFF

/* One id's bytes. A long entry has two 32-bit numbers in their place: an offset and a size. */
typedef struct {
    uint8_t bytes[14];
    uint8_t size; /* or IS_LONG */
    uint8_t traits;
} Entry;

typedef struct {
    Reading reading;
    /* Each has one more entry than `count`, which is empty and serves every unknown id. */
    Entry *entries, *first_entries; /* the second, if not NULL, is for a text's first token */
    size_t count;
    Buffer long_bytes;
    /* A character that becomes a space when byte tokens spell it. Its size may be 0. */
    Bytes space_mark;
    /* So many copies of this byte are taken off the start of the text, at most. */
    uint8_t stripped_byte, strip_count;
} ByteTable;

/* For a decoder, a run of valid byte tokens is one token, so it can be the first. */
enum { PAST_FIRST, IN_FIRST_RUN, BEFORE_FIRST };

/* All that a decoder remembers. In the middle of a text and between characters, it is 0. */
typedef union {
    uint64_t word;
    struct {
        uint8_t unfinished[4], unfinished_size;
        uint8_t place, left_to_strip;
    };
} DecoderState;

/* Reads a token in ByteLevel's alphabet. Returns false if it has any other character.
 * It reads one byte past the token, so that must be one of some Strings, which are padded. */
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

/* The most text that an entry can give. Each of its bytes, and of an unfinished character's, may
 * become U+FFFD. */
static inline size_t most_text(const ByteTable *table, const Entry *entry) {
    return 3 * (entry_bytes(table, entry).size + 3);
}

/* These two write at `out`, and return where their text ends. */
uint8_t *decode_bytes(const ByteTable *table, DecoderState *state, const Entry *entry,
                      uint8_t *out);
/* Gives up on an unfinished character. */
uint8_t *decode_settle(const ByteTable *table, DecoderState *state, uint8_t *out);

/* Decodes one entry, unless it has a `skipped` trait. `out` has room for `most_text` and SLACK. */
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
    uint8_t skipped; /* traits */
} Ids;

/* These two append to `out`, and return false if there is no memory. */
bool decode_ids(const ByteTable *table, DecoderState *state, Ids ids, Buffer *out);
/* Decodes a whole sequence by joining its bytes, which is quicker. That gives the right text if it
 * is valid UTF-8 and `traits`, which gains those of the entries, lacks NEEDS_CONTEXT. */
bool decode_joining(const ByteTable *table, Ids ids, Buffer *out, uint8_t *traits);
