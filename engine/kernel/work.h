/* The state of one call to encode, and the functions that a text goes through.
 *
 * The ops divide a text into pieces by setting CUT and DROP in its marks. The pieces that are left
 * after the last op are the words, which the model turns into tokens. */
#pragma once

#include "cache.h"
#include "program.h"
#include "segments.h"

/* A long text is processed this many bytes at a time, so that the data stays in the CPU's cache. */
#define STRETCH (32 << 10)

/* The memory for a Text that an op has changed. */
typedef struct {
    Buffer bytes, marks, origins;
} Store;

typedef struct {
    const uint8_t *bytes;
    uint8_t *marks;
    const uint32_t *origins; /* for each byte, the index of its character in the input; or NULL */
    size_t size;
    /* Whether this text starts where the caller's input does. */
    bool opens_input;
} Text;

/* What a call returns: only ids, ids with offsets and word indexes, or the words themselves. */
typedef enum { IDS, ALIGNED, WORDS } Mode;

/* A word's token in ALIGNED mode, with offsets in bytes from the word's start. In IDS mode a token
 * is only its id. */
typedef struct {
    uint32_t id, start, end;
} Token;
#define TOKEN_VALUES 3

/* Which added tokens are encoded as ordinary text. */
typedef struct {
    bool all_special;
    const uint32_t *spans; /* and any that overlaps one of these starts and ends, in characters */
    size_t span_count;
} Plain;

/* All the memory that a call needs. One thread uses a Work at a time, and it is kept after the call
 * so that its caches stay warm. */
typedef struct Work {
    Escape escape;
    const Program *program;
    Mode mode;
    Plain plain;
    Bytes before, after; /* IDS: the ids to put around each text's ids */
    /* Asks Python to run an op on some bytes, or to run the model if `op` is NULL. */
    void (*ask)(struct Work *, const Op *op, const uint8_t *bytes, size_t size, Buffer *answer);
    /* Reports `owed` to Python, and renews `credit`. Python may end the call by raising. */
    void (*settle)(struct Work *);
    size_t owed, credit; /* the work since the last report, and the most allowed, in rough ns */
    void *caller;
    Cache caches[2]; /* of words, for IDS and for ALIGNED */
    Segments segments;
    size_t segment_bytes; /* IDS: the size of `segments`, or 0 if this call does not use them */
    uint32_t word_count;
    struct Work *next_idle;
    bool is_passing; /* enough Works are kept already, so this one is freed after its call */

    /* Only buffers may follow. work_trim lists them, and asserts that none is missing. */
    Buffer texts, text_offsets;               /* the input, as Strings */
    Buffer ids, starts, ends, words, lengths; /* the result */
    Buffer spellings; /* the result's strings, each a token's index, a size and that many bytes */
    Buffer marks, origins;
    Store normalizing[2], splitting[2];
    Buffer waiting, waiting_starts, waiting_ends; /* words that have no ids yet */
    Buffer symbols, ahead, matches, cuts, piece_starts, piece_ends, tokens, token_bounds;
    Buffer windows[2], found[2], part_starts, part_ends, part_bounds, answer;
    Buffer scratch[3]; /* temporary memory, which lasts for one op or one batch of the model */
} Work;

/* Counts work. Every loop that can be long must call this, so that budgets and Ctrl-C can stop
 * it. */
static inline void work_charge(Work *work, size_t nanoseconds) {
    if (!LIKELY((work->owed += nanoseconds) <= work->credit)) work->settle(work);
}

/* program.c */
Status program_build(Work *work, Program *program);
void program_free(Program *program);

/* encode.c */
/* Encodes `work->texts`. Only IDS mode accepts more than one text. */
Status work_encode(Work *work);
/* Frees the buffers that are larger than `limit`, so a huge text does not keep its memory. */
void work_trim(Work *work, size_t limit);
void work_free(Work *work);

/* added.c */
typedef struct {
    size_t start, end;
    uint32_t id;
} Match;
void finder_build(Work *work, Finder *finder);
/* Finds the next added token from `*at` on, and advances `*at`. LSTRIP never extends the match to
 * before `done`. */
bool finder_next(Work *work, const Finder *finder, const Text *text, size_t *at, size_t done,
                 Match *match);

/* split.c: writes the text's new marks to `marks`, which may be the text's own. */
void machine_run(Work *work, const Machine *machine, const Text *text, uint8_t *marks);

/* split_ascii.c: runs a SPLIT's machine, or a shortcut that gives the same cuts. */
void op_split(Work *work, const Op *op, const Text *text);

/* rewrite.c and edit.c: an op that changes the text writes the new text to `store`, and makes
 * `text` refer to it. */
void rewrite_prepare(Work *work, Rewrite *rewrite);
void op_rewrite(Work *work, const Op *op, Text *text, Store *store);
void op_replace(Work *work, const Op *op, Text *text, Store *store);
void op_prefix(Work *work, const Op *op, Text *text, Store *store);
void op_spell(Work *work, const Op *op, Text *text, Store *store);
void op_asked(Work *work, const Op *op, Text *text, Store *store);

/* words.c */
/* A word that is this byte followed by an id encodes to that id. The byte never occurs in UTF-8. */
#define KNOWN_ID 0xFE
/* Allocates the word cache for the current mode, if it does not exist yet. */
void words_prepare(Work *work);
/* Appends the words' ids, or their Tokens in ALIGNED mode. Unless `bounds` is NULL, it gets the
 * number of values in `out` after each word. */
void words_encode(Work *work, Spans words, Buffer *out, uint32_t *bounds);

/* The models other than BPE. Each passes a word's tokens to put_token, or passes none and returns
 * false to make the word a fallback. */
bool word_piece_word(Work *work, const uint8_t *word, size_t size, Buffer *out);
bool word_level_word(Work *work, const uint8_t *word, size_t size, Buffer *out);
bool unigram_word(Work *work, const uint8_t *word, size_t size, Buffer *out);

static inline void put_token(Work *work, Buffer *out, uint32_t id, size_t start, size_t end) {
    *(Token *)buffer_room(&work->escape, out, 0) = (Token){id, (uint32_t)start, (uint32_t)end};
    out->size += work->mode == ALIGNED ? sizeof(Token) : sizeof id;
}

/* Writes the start of each piece and then `size` to work->cuts. Returns the number of pieces. */
static inline size_t find_cuts(Work *work, const uint8_t *marks, size_t size) {
    uint32_t *cuts = buffer_reset(&work->escape, &work->cuts, size * sizeof(uint32_t));
    return scanner.cuts(marks, size, cuts);
}

/* columns.c: the C versions of the loops in _encoding/loops.py. */
void column_gather(const int32_t *table, size_t size, const int32_t *indexes, size_t count,
                   int32_t *out);
/* Returns how many values are flagged, and writes them to `out` unless that is NULL. */
size_t column_select(const uint8_t *flags, size_t size, const int32_t *values, size_t count,
                     int32_t *out);
void column_positions(const uint8_t *bytes, size_t size, bool utf16, int32_t *out);
void column_trim(int32_t *starts, int32_t *ends, const int32_t *leading, const int32_t *trailing,
                 size_t count, bool keep_prefix_space);
/* Writes the values as a JSON array, and returns its size. `out` needs DECIMAL_SIZE bytes for each
 * value, and for one value more. */
#define DECIMAL_SIZE sizeof "-2147483648,"
size_t column_decimals(const int32_t *values, size_t count, char *out);
