/* A Program is a tokenizer as tables. They never change after loading, so threads share them.
 *
 * _pipeline/tables/ makes most of the tables, py_tables.c reads them, and program.c derives the
 * rest. */
#pragma once

#include "scan.h"
#include "trie.h"

/* Raise this whenever the shape of a table changes. _native.py refuses any version but its own. */
#define TABLE_VERSION 14

/* A pattern as two automata. One reads the text from the right, and the other reads the first one's
 * states from the left. automaton.py explains why. A state is a byte written twice, and the next
 * state is at the index `state ^ input`, so a transition takes two instructions. */
typedef struct {
    const uint8_t *classes; /* by code point */
    const uint16_t *backward, *forward;
} Machine;

/* A rewrite's flags for a code point. BINDS means that it is rewritten together with that
 * neighbour, and PADDED that it gets a space on each side. Every code point that is changed or
 * binds also has CUT. */
enum { BINDS_PREVIOUS = 1, BINDS_NEXT = 2, PADDED = 4 };
/* This flag in a transition of the grapheme automaton says that a new grapheme starts. */
#define NEW_GRAPHEME 0x80

/* The tables for a Rewrite in _text/ops.py. */
typedef struct {
    const uint8_t *traits; /* by code point */
    ByteSet first_bytes;   /* of the code points that have any trait */
    /* CHAR_MAP and NORMAL_FORM: by code point, and empty past the last. CHARSMAP: by key. */
    Strings replacements;
    const uint8_t *classes; /* by code point: the combining class, or CHARSMAP's grapheme class */
    /* NORMAL_FORM: two characters and their composite, in 21 bits each and in order. */
    const uint64_t *compositions;
    size_t composition_count;
    Strings keys; /* CHARSMAP */
    Trie trie;
    const uint8_t *moves; /* by state and then class, in rows of 256 */
} Rewrite;

/* The ASKED kinds have no machine, so the kernel asks Python where they match. */
typedef enum {
    CHAR_MAP,
    NORMAL_FORM,
    CHARSMAP,
    REPLACE,
    PREFIX,
    SPLIT,
    SPELL,
    ASKED_REPLACE,
    ASKED_SPLIT,
} OpKind;
/* This byte follows each piece that is sent to Python. It never occurs in UTF-8. */
#define END_OF_PIECE 0xFF

/* Flags for how a split treats ASCII, if its pattern is of the family that split_ascii.c knows. */
enum {
    HAS_CONTRACTIONS = 1,
    IS_LIKE_LLAMA3 =
        2, /* rather than GPT-2's: contractions ignore case, and the flags below apply */
    GROUPS_DIGITS = 4, /* in threes, and not one by one */
    CUTS_AT_CAPITALS = 8,
    ATTACHES_SLASHES = 16,
    ISOLATES_DIGITS = 32, /* an earlier split has separated the digits */
};

/* The tables for an operation in _text/ops.py, which the kernel calls an op. */
typedef struct {
    OpKind kind;
    Rewrite rewrite;                 /* the first three kinds */
    Machine machine;                 /* REPLACE, SPLIT */
    int ascii_rules;                 /* SPLIT: 0 if it has none */
    Bytes literal;                   /* REPLACE: the pattern, if it is a literal */
    Bytes content;                   /* REPLACE, ASKED_REPLACE, PREFIX */
    bool unless_present, first_only; /* PREFIX */
    Strings spellings;               /* SPELL, by byte */
} Op;

/* An added token's options, and the kinds of character that those options test for. */
enum { SPECIAL = 1, SINGLE_WORD = 2, LSTRIP = 4, RSTRIP = 8 };
enum { IS_SPACE = 1, IS_WORD = 2 };

/* A set of added tokens. `ids` and `options` are in the order of `texts`. */
typedef struct {
    Strings texts;
    Trie trie;
    ByteSet first_bytes;
    const uint32_t *ids;
    const uint8_t *options;
} Finder;

typedef struct {
    bool by_byte;               /* symbols are bytes, not characters */
    const uint32_t *symbol_ids; /* by byte or code point */
    size_t symbol_count;
    /* With affixes, a symbol's id depends on its position. So `symbol_ids` has four tables: for a
     * word's first symbol, a middle one, its only one and its last. A token's text alone then does
     * not determine how it merges. */
    bool has_affixes;
    bool is_complete; /* every byte or character can be encoded without the unknown token */
    bool ignore_merges;
    bool fuses_unknown, drops_unknown;
    uint8_t space_size;     /* in bytes, in the model's alphabet, where it may be U+2581 */
    bool gets_whole_texts;  /* no op splits a text into words */
    const uint32_t *merges; /* left, right and merged id, by rank */
    size_t merge_count;
    /* For each rank, the first rank that it ties with, or NULL if there are no ties. Of tied
     * merges, the leftmost in the word goes first. */
    const uint32_t *tied_ranks;
    /* The ids from here on are temporary. They are for characters that can be merged into a token,
     * but are not tokens themselves. */
    uint32_t first_stand_in;

    /* The rest are built at load. With affixes, the fields from `byte_pairs` on are NULL. */
    uint64_t *pairs; /* a cuckoo table of left id, right id and rank */
    size_t pair_slots;
    uint64_t salts[2];
    uint32_t *merged;     /* by rank */
    uint32_t *byte_pairs; /* ranks by two bytes, when symbols are bytes */
    uint8_t *joints;      /* a Bloom filter of the neighbouring characters that a merge can join */
    uint8_t *is_whole;    /* by id: merging the token's own text gives the token */
    /* A table that is indexed by two neighbouring bytes, with the first in the low half. It has CUT
     * if no merge can join them. It exists only if the model gets whole texts, and merging alone
     * decides their tokens. */
    uint8_t *gaps;
} Bpe;

typedef enum { BPE, WORD_PIECE, WORD_LEVEL, UNIGRAM } ModelKind;

typedef struct {
    ModelKind kind;
    Strings tokens; /* by id */
    Trie trie;      /* of the tokens; for BPE, of those that only ignore_merges can give */
    uint32_t unknown_id;
    const uint32_t *fallback_ids; /* by byte, for byte fallback; or NULL */
    Bpe bpe;
    Bytes prefix;             /* WORD_PIECE: of a token that continues a word, such as "##" */
    uint32_t continuing_root; /* WORD_PIECE: the node that the prefix leads to */
    size_t longest_word;      /* WORD_PIECE, in characters */
    const double *scores;     /* UNIGRAM, by id */
    double unknown_score;
} Model;

typedef struct {
    Op *ops; /* the normalizer's, then the pre-tokenizer's */
    size_t normalizer_ops, op_count;
    Finder raw, normalized;
    const uint8_t *char_kinds; /* by code point, if any added token needs them */
    bool needs_origins;        /* the ids themselves depend on where a piece came from */
    bool drops_pieces;         /* the pre-tokenizer may end with pieces marked DROP */
    Model model;
} Program;
