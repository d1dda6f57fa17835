/* The state of one call, and the ops that a text goes through. */
#pragma once

#include "cache.h"
#include "program.h"
#include "segments.h"

/* A long text is taken this much at a time, which stays in the processor's cache. */
#define STRETCH (32 << 10)

typedef struct {
    Buffer bytes, marks, origins;
} Store;

typedef struct {
    const uint8_t *bytes;
    uint8_t *marks;
    const uint32_t *origins; /* for each byte, the index of its character in the input; or NULL */
    size_t size;
    bool opens_input;
} Text;

/* What a call asks for. */
typedef enum { IDS, ALIGNED, WORDS } Mode;

/* A token of a word in ALIGNED mode, in bytes from the word's start. In IDS mode it is an id. */
typedef struct {
    uint32_t id, start, end;
} Token;
#define TOKEN_VALUES 3

/* Which added tokens are only text. */
typedef struct {
    bool all_special;
    const uint32_t *spans; /* and those that overlap one of these: starts and ends, in characters */
    size_t span_count;
} Plain;

/* One thread uses a Work at a time. It outlives the call, for the sake of its caches. */
typedef struct Work {
    Escape escape;
    const Program *program;
    Mode mode;
    Plain plain;
    Bytes before, after; /* IDS: the ids to put round each text's */
    /* Asks the general path to do an op, or the model if `op` is NULL, on some bytes. */
    void (*ask)(struct Work *, const Op *op, const uint8_t *bytes, size_t size, Buffer *answer);
    /* Reports `owed` and renews `credit`. The caller may end the call there. */
    void (*settle)(struct Work *);
    size_t owed, credit; /* rough nanoseconds of work */
    void *caller;
    Cache caches[2]; /* of words, for IDS and for ALIGNED */
    Segments segments;
    size_t segment_bytes; /* IDS: the size of `segments`, or 0 if this call does not use them */
    uint32_t word_count;
    struct Work *next_idle;
    bool is_passing; /* it is one too many to keep, so it ends with its call */

    /* Nothing but buffers from here on. work_trim lists them, and counts that it has all. */
    Buffer texts, text_offsets;               /* the input, as Strings */
    Buffer ids, starts, ends, words, lengths; /* the result */
    Buffer spellings; /* the result's strings, each a token's index, a size and that many bytes */
    Buffer marks, origins;
    Store normalizing[2], splitting[2];
    Buffer waiting, waiting_starts, waiting_ends; /* words that have no ids yet */
    Buffer symbols, ahead, matches, cuts, piece_starts, piece_ends, tokens, token_bounds;
    Buffer windows[2], found[2], part_starts, part_ends, part_bounds, answer;
    Buffer scratch[3]; /* for one op or one model's batch: nothing in them lasts beyond it */
} Work;

/* Every loop that can be long calls this, so that the caller hears of budgets and signals. */
static inline void work_charge(Work *work, size_t nanoseconds) {
    if (!LIKELY((work->owed += nanoseconds) <= work->credit)) work->settle(work);
}

/* program.c */
Status program_build(Work *work, Program *program);
void program_free(Program *program);

/* encode.c */
/* Only IDS mode takes more than one text. */
Status work_encode(Work *work);
/* Frees the buffers larger than `limit`, so that one huge text does not hold its memory for ever.
 */
void work_trim(Work *work, size_t limit);
void work_free(Work *work);

/* added.c */
typedef struct {
    size_t start, end;
    uint32_t id;
} Match;
void finder_build(Work *work, Finder *finder);
/* Finds the next token from `*at`, which it advances. Its left side takes nothing before `done`. */
bool finder_next(Work *work, const Finder *finder, const Text *text, size_t *at, size_t done,
                 Match *match);

/* split.c: marks the text anew. `marks` may be the text's own. */
void machine_run(Work *work, const Machine *machine, const Text *text, uint8_t *marks);

/* split_ascii.c: runs a SPLIT's machine, or a shortcut that gives the same cuts. */
void op_split(Work *work, const Op *op, const Text *text);

/* rewrite.c and edit.c: an op that changes the text writes to `store`, and points it there. */
void rewrite_prepare(Work *work, Rewrite *rewrite);
void op_rewrite(Work *work, const Op *op, Text *text, Store *store);
void op_replace(Work *work, const Op *op, Text *text, Store *store);
void op_prefix(Work *work, const Op *op, Text *text, Store *store);
void op_spell(Work *work, const Op *op, Text *text, Store *store);
void op_asked(Work *work, const Op *op, Text *text, Store *store);

/* words.c */
/* A word of this byte and then an id stands for that id. No UTF-8 has it. */
#define KNOWN_ID 0xFE
void words_prepare(Work *work);
/* Appends the words' ids, or Tokens. `bounds`, unless NULL, gets the value count after each word.
 */
void words_encode(Work *work, Spans words, Buffer *out, uint32_t *bounds);

/* The models. Each gives its tokens to put_token, or gives none and returns false to leave the
 * word to the general path. bpe.h has the fourth. */
bool word_piece_word(Work *work, const uint8_t *word, size_t size, Buffer *out);
bool word_level_word(Work *work, const uint8_t *word, size_t size, Buffer *out);
bool unigram_word(Work *work, const uint8_t *word, size_t size, Buffer *out);

static inline void put_token(Work *work, Buffer *out, uint32_t id, size_t start, size_t end) {
    *(Token *)buffer_room(&work->escape, out, 0) = (Token){id, (uint32_t)start, (uint32_t)end};
    out->size += work->mode == ALIGNED ? sizeof(Token) : sizeof id;
}

/* The starts of a text's pieces, and then its size, in work->cuts. Returns how many pieces. */
static inline size_t find_cuts(Work *work, const uint8_t *marks, size_t size) {
    uint32_t *cuts = buffer_reset(&work->escape, &work->cuts, size * sizeof(uint32_t));
    return scanner.cuts(marks, size, cuts);
}

/* columns.c: the twins of loops.py. */
void column_gather(const int32_t *table, size_t size, const int32_t *indexes, size_t count,
                   int32_t *out);
/* Returns how many values are flagged, and writes them to `out` unless that is NULL. */
size_t column_select(const uint8_t *flags, size_t size, const int32_t *values, size_t count,
                     int32_t *out);
void column_positions(const uint8_t *bytes, size_t size, bool utf16, int32_t *out);
void column_trim(int32_t *starts, int32_t *ends, const int32_t *leading, const int32_t *trailing,
                 size_t count, bool keep_prefix_space);
/* `out` has room for DECIMAL_SIZE bytes a value, and for one value more. Returns how many hold
 * text. */
#define DECIMAL_SIZE sizeof "-2147483648,"
size_t column_decimals(const int32_t *values, size_t count, char *out);
