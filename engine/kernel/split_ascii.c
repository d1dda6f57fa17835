/* A shortcut for the family of patterns that most byte-level tokenizers split with.
 *
 * The shortcut handles "simple" text: printable ASCII, tabs and line ends. In such text, the cuts
 * can be computed from bitmaps of a few classes of character, 64 bytes at a time. The pattern's
 * automata define the result. They handle all other text, and all text on a processor without
 * AVX2. */
#include "work.h"

#ifdef __x86_64__
/* After other text, the automata continue until this many simple bytes come in a row. Switching
 * more often would slow down languages that have an accent every few words. */
#define SIMPLE_RUN 256

/* For each class of character, a bitmap with one bit for each byte of a 64-byte block. */
typedef struct {
    uint64_t letters, lower, digits, space, blanks, newlines, symbols, slashes, apostrophes;
    /* Newlines that belong to the symbols before them, and symbols that start a piece. */
    uint64_t attached, first_symbols;
} Classes;

/* The positions in a block where the bitmaps may give wrong cuts. They are fixed one by one. */
typedef struct {
    uint64_t apostrophes;       /* each may start a contraction */
    uint64_t fourth_digits;     /* the fourth and later digits of a run */
    uint64_t indented_newlines; /* newlines that end a line of nothing but blanks */
} Fixes;

AVX2 static inline __m256i in_range(__m256i bytes, char least, char most) {
    __m256i shifted = _mm256_add_epi8(bytes, _mm256_set1_epi8((char)(127 - most)));
    return _mm256_cmpgt_epi8(shifted, _mm256_set1_epi8((char)(126 - most + least)));
}

AVX2 static inline uint64_t bits_in(const __m256i halves[2], char least, char most) {
    uint64_t bits = 0;
    for (int i = 0; i < 2; i++) {
        __m256i found = least == most ? _mm256_cmpeq_epi8(halves[i], _mm256_set1_epi8(least))
                                      : in_range(halves[i], least, most);
        bits |= (uint64_t)(uint32_t)_mm256_movemask_epi8(found) << 32 * i;
    }
    return bits;
}

AVX2 static inline Classes classes_of(const uint8_t *bytes, uint64_t inside) {
    const __m256i halves[] = {_mm256_loadu_si256((const __m256i *)bytes),
                              _mm256_loadu_si256((const __m256i *)bytes + 1)};
    Classes is = {.lower = bits_in(halves, 'a', 'z') & inside};
    is.letters = is.lower | (bits_in(halves, 'A', 'Z') & inside);
    is.digits = bits_in(halves, '0', '9') & inside;
    is.space = bits_in(halves, ' ', ' ') & inside;
    is.blanks = is.space | (bits_in(halves, '\t', '\t') & inside);
    is.newlines = bits_in(halves, '\n', '\r') & inside;
    is.slashes = bits_in(halves, '/', '/') & inside;
    is.apostrophes = bits_in(halves, '\'', '\'') & inside;
    is.symbols = inside & ~(is.letters | is.digits | is.blanks | is.newlines);
    return is;
}

/* These give the bitmap of the bytes that come `count` positions after a byte of the class. */
#define AFTER_BY(count, class) (is->class << (count) | before->class >> (64 - (count)))
#define AFTER(class) AFTER_BY(1, class)

/* Returns a block's cuts for GPT-2's pattern:
 *
 *     ` ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+` */
static inline uint64_t gpt2_cuts(const Classes *is, const Classes *before, uint64_t last_spaces) {
    uint64_t runs = (is->letters & ~AFTER(letters)) | (is->digits & ~AFTER(digits)) |
                    (is->symbols & ~AFTER(symbols));
    uint64_t spaces = (is->blanks | is->newlines) & ~AFTER(blanks) & ~AFTER(newlines);
    return (runs & ~AFTER(space)) | spaces | last_spaces;
}

/* Returns a block's cuts for Llama 3's pattern, with the changes that `rules` asks for:
 *
 *     `[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+`
 *
 * Adding a bit to a run of ones carries to the run's end, so one addition finds a whole run. */
static inline uint64_t llama3_cuts(int rules, Classes *is, const Classes *before,
                                   uint64_t last_spaces, bool *in_indent, Fixes *fixes) {
    uint64_t attachable = is->newlines | (rules & ATTACHES_SLASHES ? is->slashes : 0);
    uint64_t seeds = (is->newlines & AFTER(symbols)) | (attachable & before->attached >> 63);
    is->attached = (((attachable + seeds) ^ attachable) & attachable) | seeds;
    is->symbols &= ~is->attached;
    is->newlines &= ~is->attached;
    is->first_symbols = is->symbols & ~AFTER(symbols) & ~AFTER(space);

    uint64_t words = is->letters & ~AFTER(letters) & ~AFTER(blanks) & ~AFTER(first_symbols);
    if (rules & CUTS_AT_CAPITALS) words |= is->letters & ~is->lower & AFTER(lower);
    uint64_t numbers = rules & GROUPS_DIGITS ? is->digits & ~AFTER(digits) : is->digits;
    fixes->fourth_digits = is->digits & AFTER(digits) & AFTER_BY(2, digits) & AFTER_BY(3, digits);

    uint64_t spaces = (is->blanks | is->newlines) & ~AFTER(blanks) & ~AFTER(newlines);
    /* An indent starts a piece, unless another newline follows it. */
    uint64_t indents = is->blanks & AFTER(newlines), ends;
    *in_indent = __builtin_add_overflow(is->blanks, indents | *in_indent, &ends);
    fixes->indented_newlines = ends & is->newlines;
    return is->first_symbols | words | numbers | spaces | indents | (last_spaces & is->blanks);
}

static bool is_letter(uint8_t byte) { return (uint8_t)((byte | 0x20) - 'a') < 26; }

/* Returns the size of the `'s`, `'t`, `'re`, `'ve`, `'m`, `'ll` or `'d` at an apostrophe, or 0. */
static size_t contraction_size(int rules, const uint8_t *bytes, size_t left) {
    uint8_t fold = rules & IS_LIKE_LLAMA3 ? 0x20 : 0;
    uint8_t first = left > 1 ? bytes[1] | fold : 0, second = left > 2 ? bytes[2] | fold : 0;
    if (first == 's' || first == 't' || first == 'm' || first == 'd') return 2;
    return ((first == 'r' || first == 'v') && second == 'e') || (first == 'l' && second == 'l') ? 3
                                                                                                : 0;
}

/* Corrects the cuts around an apostrophe. `last_end` is where the previous contraction ended. */
static void fix_contraction(int rules, const Text *text, size_t at, size_t *last_end) {
    size_t size = contraction_size(rules, text->bytes + at, text->size - at);
    /* Depending on the pattern, a contraction either ends the word before it or is its own
     * piece. */
    bool ends_word = rules & CUTS_AT_CAPITALS;
    bool can_be_here =
        ends_word ? at && at != *last_end && is_letter(text->bytes[at - 1]) : text->marks[at];
    if (!size || !can_be_here) return;
    memset(text->marks + at + !ends_word, 0, size - !ends_word);
    if ((*last_end = at + size) < text->size) text->marks[at + size] = CUT;
}

static ALWAYS_INLINE void apply_fixes(int rules, const Text *text, size_t start, Fixes fixes,
                                      size_t *last_end) {
    uint8_t *marks = text->marks;
    for (uint64_t bits = fixes.fourth_digits; bits; bits &= bits - 1) {
        size_t at = start + (size_t)__builtin_ctzll(bits);
        marks[at] |= marks[at - 3];
    }
    for (uint64_t bits = fixes.indented_newlines; bits; bits &= bits - 1) {
        size_t at = start + (size_t)__builtin_ctzll(bits);
        while (text->bytes[at - 1] == ' ' || text->bytes[at - 1] == '\t') at--;
        marks[at] = 0;
    }
    for (uint64_t bits = rules & HAS_CONTRACTIONS ? fixes.apostrophes : 0; bits; bits &= bits - 1)
        fix_contraction(rules, text, start + (size_t)__builtin_ctzll(bits), last_end);
}

AVX2 static inline void write_marks(uint64_t cuts, uint8_t *marks) {
    const __m256i spread =
        _mm256_setr_epi64x(0, 0x0101010101010101, 0x0202020202020202, 0x0303030303030303);
    const __m256i bits = _mm256_set1_epi64x((long long)0x8040201008040201u);
    for (int i = 0; i < 2; i++) {
        __m256i bytes = _mm256_shuffle_epi8(_mm256_set1_epi32((int)(cuts >> 32 * i)), spread);
        __m256i half = _mm256_cmpeq_epi8(bytes & bits, bits) & _mm256_set1_epi8((char)CUT);
        _mm256_storeu_si256((__m256i *)marks + i, half);
    }
}

/* Marks the cuts in a simple text. It writes zeros for up to a block past the end. */
AVX2 static void split_simple(Work *work, int rules, const Text *text) {
    Classes before = {0};
    Fixes earlier = {0};
    bool in_indent = false;
    size_t last_end = 0, at = 0;
    for (; at < text->size; at += 64) {
        if (at % STRETCH == 0) work_charge(work, MIN(text->size - at, STRETCH) / 4);
        size_t left = text->size - at;
        Classes is = classes_of(text->bytes + at, _bzhi_u64(UINT64_MAX, (uint32_t)MIN(left, 64)));
        /* The last character of a run of whitespace is split off if a visible character follows.
         * DeepSeek splits off the digits first, so there a run before a digit stays whole. */
        uint8_t next = left > 64 ? text->bytes[at + 64] : ' ';
        bool sees_digits = !(rules & ISOLATES_DIGITS);
        uint64_t visible = is.letters | is.symbols | (sees_digits ? is.digits : 0);
        uint64_t is_next_visible = next > ' ' && (sees_digits || next < '0' || next > '9');
        uint64_t last_spaces = (is.blanks | is.newlines) & (visible >> 1 | is_next_visible << 63);
        Fixes fixes = {is.apostrophes & (is.letters >> 1 | (uint64_t)1 << 63), 0, 0};
        write_marks(rules & IS_LIKE_LLAMA3
                        ? llama3_cuts(rules, &is, &before, last_spaces, &in_indent, &fixes)
                        : gpt2_cuts(&is, &before, last_spaces),
                    text->marks + at);
        /* A contraction may reach into the next block, so fixes are applied a block late. */
        apply_fixes(rules, text, at - 64, earlier, &last_end);
        before = is, earlier = fixes;
    }
    apply_fixes(rules, text, at - 64, earlier, &last_end);
}

/* The bytes that do not occur in simple text. */
static ByteSet other_bytes;

__attribute__((constructor)) static void list_other_bytes(void) {
    for (int byte = 0; byte < 256; byte++)
        if ((byte < ' ' || byte > '~') && byte != '\t' && byte != '\n' && byte != '\r')
            byte_set_add(&other_bytes, (uint8_t)byte);
}

/* Returns the index of the first such byte from `at` on, or `end` if there is none. */
static size_t next_other(Work *work, const Text *text, size_t at, size_t end) {
    for (size_t limit; at < end; at = limit) {
        limit = MIN(at + STRETCH, end);
        work_charge(work, (limit - at) / 16);
        size_t found = scanner.find(&other_bytes, text->bytes, at, limit);
        if (found < limit) return found;
    }
    return end;
}

/* Returns whether the text on each side of `at` can be split separately. Every one of the patterns
 * cuts between a letter and a space, and no match looks across that cut. */
static bool is_border(const Text *text, size_t at) {
    return text->bytes[at] == ' ' && is_letter(text->bytes[at - 1]);
}

static Text part_of(const Text *text, size_t start, size_t end) {
    return (Text){.bytes = text->bytes + start, .marks = text->marks + start, .size = end - start};
}

/* Splits the simple parts of a text with the shortcut, and the other parts with the automata. */
static void split_in_parts(Work *work, const Op *op, const Text *text) {
    for (size_t start = 0, size = text->size; start < size;) {
        size_t other = next_other(work, text, start, size), end = other;
        while (start < end && end < size && !is_border(text, end)) end--, work_charge(work, 1);
        Text part = part_of(text, start, end);
        split_simple(work, op->ascii_rules, &part);
        if ((start = end) == size) break;

        for (end = other + 1; end < size; end += SIMPLE_RUN) {
            size_t limit = MIN(end + SIMPLE_RUN, size);
            if (next_other(work, text, end, limit) == limit) break;
        }
        for (end = MIN(end, size); end < size && !is_border(text, end); end++) work_charge(work, 1);
        part = part_of(text, start, end);
        *part.marks = CUT;
        machine_run(work, &op->machine, &part, part.marks);
        start = end;
    }
}
#endif

void op_split(Work *work, const Op *op, const Text *text) {
#ifdef __x86_64__
    if (op->ascii_rules && scanner.has_vectors) return split_in_parts(work, op, text);
#endif
    machine_run(work, &op->machine, text, text->marks);
}
