/* A tokenizer as tables. Python makes them, and they never change, so threads share them. */
#pragma once

#include "scan.h"
#include "trie.h"

/* Goes up with every change to the shape of a table. _native.py refuses any version but its own. */
#define TABLE_VERSION 14

/* A pattern as two automata. One reads the text from the right and the other reads its states from
 * the left; see automaton.py. A state is a byte written twice, and the next one is at the index
 * `state ^ input`, so a move takes two instructions. */
typedef struct {
    const uint8_t *classes; /* by code point */
    const uint16_t *backward, *forward;
} Machine;

/* What a rewrite knows of a code point. One that it changes or binds has CUT too. */
enum { BINDS_PREVIOUS = 1, BINDS_NEXT = 2, PADDED = 4 };
/* In a move of the grapheme automaton, beside the next state. */
#define NEW_GRAPHEME 0x80

/* The twin of a Rewrite. */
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

/* An asked op has no machine, so the general path says where it matches. */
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
/* What follows each piece in such a question. No UTF-8 has it. */
#define END_OF_PIECE 0xFF

/* How a split treats ASCII, if its pattern is of the family that split_ascii.c knows. */
enum {
    HAS_CONTRACTIONS = 1,
    IS_LIKE_LLAMA3 =
        2, /* and not like GPT-2's. Contractions ignore case, and the rules below apply */
    GROUPS_DIGITS = 4, /* in threes, and not one by one */
    CUTS_AT_CAPITALS = 8,
    ATTACHES_SLASHES = 16,
    ISOLATES_DIGITS = 32, /* an earlier split has cut them off */
};

/* The twin of an operation in ops.py. */
typedef struct {
    OpKind kind;
    Rewrite rewrite;                 /* the first three kinds */
    Machine machine;                 /* REPLACE, SPLIT */
    int ascii_rules;                 /* SPLIT: 0 if it has none */
    Bytes literal;                   /* REPLACE: the pattern, if it is only a text */
    Bytes content;                   /* REPLACE, ASKED_REPLACE, PREFIX */
    bool unless_present, first_only; /* PREFIX */
    Strings spellings;               /* SPELL, by byte */
} Op;

/* An added token's options, and what they need to know of a code point. */
enum { SPECIAL = 1, SINGLE_WORD = 2, LSTRIP = 4, RSTRIP = 8 };
enum { IS_SPACE = 1, IS_WORD = 2 };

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
    /* A symbol's id depends on its place, and there are four tables: for a word's first symbol,
     * a later one, its only one and its last. A token's text then does not say how it merges. */
    bool has_affixes;
    bool is_complete; /* any text can be spelt with ids */
    bool ignore_merges;
    bool fuses_unknown, drops_unknown;
    uint8_t space_size;     /* in the model's spelling, where it may be a mark */
    bool gets_whole_texts;  /* no op cuts a text into words */
    const uint32_t *merges; /* left, right and merged id, by rank */
    size_t merge_count;
    /* By rank, the first rank that it ties with; the leftmost of those goes first. Or NULL. */
    const uint32_t *tied_ranks;
    /* Ids from here on are for characters that may be merged, but have no token of their own. */
    uint32_t first_stand_in;

    /* Worked out at load. With affixes, those from byte_pairs on are NULL. */
    uint64_t *pairs; /* a cuckoo table of left id, right id and rank */
    size_t pair_slots;
    uint64_t salts[2];
    uint32_t *merged;     /* by rank */
    uint32_t *byte_pairs; /* ranks by two bytes, when symbols are bytes */
    uint8_t *joints;      /* a Bloom filter of the neighbouring characters that a merge can join */
    uint8_t *is_whole;    /* by id: merging the token's own text gives the token */
    /* For whole texts, if merging alone decides their tokens: by two neighbouring bytes, the first
     * in the low half, CUT if no merge can join them. */
    uint8_t *gaps;
} Bpe;

typedef enum { BPE, WORD_PIECE, WORD_LEVEL, UNIGRAM } ModelKind;

typedef struct {
    ModelKind kind;
    Strings tokens; /* by id */
    Trie trie;      /* of the tokens; for BPE, of those that only ignore_merges can give */
    uint32_t unknown_id;
    const uint32_t *fallback_ids; /* by byte, to spell what has no id; or NULL */
    Bpe bpe;
    Bytes prefix;             /* WORD_PIECE: of a token that goes on with a word */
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
    bool needs_origins;        /* even ids depend on where a piece came from */
    bool drops_pieces;         /* the pre-tokenizer may end with pieces marked DROP */
    Model model;
} Program;
