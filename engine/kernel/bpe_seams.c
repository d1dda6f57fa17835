/* Finds the seams of a word: the places where it can be split without changing its tokens.
 *
 * A merge can cross the boundary between two characters only if its left token ends with the first
 * character and its right token starts with the second, or with parts of them. Such a pair of
 * characters is called a joint. Every joint is kept in a Bloom filter, so no merge crosses a
 * boundary that is missing from the filter. */
#include "bpe.h"

/* Returns a character's bytes as one number. */
static inline uint32_t packed(const uint8_t *bytes, size_t size) {
    return (uint32_t)(load64(bytes) & ~KEY_FILLS[size].low);
}

/* Returns the bit of the Bloom filter for two neighbouring characters. */
static inline uint32_t joint(uint32_t left, uint32_t right) {
    return (uint32_t)(((uint64_t)left << 32 | right) * 0x9E3779B97F4A7C15u >> 40) %
           (JOINTS_SIZE * 8);
}

/* Returns the bit for a joint at which a token has only part of a character. It depends on the one
 * byte before the boundary and the two bytes after it. */
static inline uint32_t partial_joint(uint8_t left, uint32_t right) {
    return joint((uint32_t)left << 24 | 0xFF, right & 0xFFFF);
}

static inline bool has(const Bpe *bpe, uint32_t bit) { return bpe->joints[bit / 8] >> bit % 8 & 1; }

static void add(Bpe *bpe, uint32_t bit) { bpe->joints[bit / 8] |= (uint8_t)(1 << bit % 8); }

void bpe_open_gaps(Work *work, Bpe *bpe) {
    bpe->gaps = table_new(&work->escape, 256 * 256);
    for (size_t second = 0; second < 256; second++)
        memset(bpe->gaps + 256 * second, is_continuation((uint8_t)second) ? 0 : CUT, 256);
}

static inline uint16_t neighbours(const uint8_t *bytes, size_t at) {
    return (uint16_t)(bytes[at - 1] | bytes[at] << 8);
}

void bpe_cut_at_gaps(Work *work, const Text *text) {
    const uint8_t *gaps = work->program->model.bpe.gaps, *bytes = text->bytes;
    uint8_t *marks = text->marks;
    for (size_t at = 1, size = text->size; at < size; at += 8) {
        if (at % STRETCH == 1) work_charge(work, MIN(size - at, STRETCH));
        uint64_t eight = load64(marks + at);
        for (size_t i = 0; i < 8; i++) eight |= (uint64_t)gaps[neighbours(bytes, at + i)] << 8 * i;
        memcpy(marks + at, &eight, sizeof eight);
    }
}

/* Records the joint of the merge that joins the token's first `at` bytes to the rest. */
void bpe_add_joint(Bpe *bpe, const uint8_t *token, size_t at, size_t size) {
    if (is_continuation(token[at])) return;
    if (bpe->gaps) bpe->gaps[neighbours(token, at)] = 0;
    size_t before = char_before(token, at), after = char_size(token[at]);
    bool is_left_whole = !is_continuation(token[before]) && char_size(token[before]) == at - before;
    if (is_left_whole && after <= size - at)
        add(bpe, joint(packed(token + before, at - before), packed(token + at, after)));
    else if (after == 1 || size - at > 1)
        add(bpe, partial_joint(token[at - 1], packed(token + at, after)));
    else
        for (uint32_t second = 0x80; second < 0xC0; second++)
            add(bpe, partial_joint(token[at - 1], token[at] | second << 8));
}

/* Returns whether every symbol of the word has a token. An unknown symbol is dropped or fused with
 * its neighbour, and either can change tokens across a seam. */
static bool is_all_known(const Model *model, const uint8_t *word, size_t size) {
    if (model->bpe.is_complete) return true;
    for (size_t at = 0; at < size; at += symbol_size(&model->bpe, word + at))
        if (symbol_id(&model->bpe, word + at, 0) >= model->bpe.first_stand_in) return false;
    return true;
}

size_t bpe_seams(Work *work, const uint8_t *bytes, size_t start, size_t end, uint32_t *seams) {
    const Model *model = &work->program->model;
    const Bpe *bpe = &model->bpe;
    const uint8_t *word = bytes + start;
    /* A short ASCII word is not searched, because it seldom has a seam and is quick to merge. */
    const Key *fill = &KEY_FILLS[MIN(end - start, INLINE_KEY)];
    uint64_t bits = (load64(word) & ~fill->low) | (load64(word + 8) & ~fill->high);
    bool is_plain = end - start <= INLINE_KEY && !(bits & 0x8080808080808080u);
    size_t count = 1, at = is_plain || !is_all_known(model, word, end - start)
                               ? end
                               : start + char_size(*word);
    uint32_t left = packed(word, char_size(*word));
    seams[0] = (uint32_t)start;
    for (size_t charged = at; at < end;) {
        if (at > charged + STRETCH) work_charge(work, 2 * STRETCH), charged = at;
        size_t size = char_size(bytes[at]);
        uint32_t right = packed(bytes + at, size);
        seams[count] = (uint32_t)at;
        count += !(has(bpe, joint(left, right)) | has(bpe, partial_joint(bytes[at - 1], right)));
        left = right;
        at += size;
    }
    seams[count] = (uint32_t)end;
    return count;
}
