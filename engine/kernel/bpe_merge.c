/* Merges words, as models/_bpe.py does. The lowest rank merges first, and then the leftmost. */
#include "bpe.h"

/* With fewer symbols than this, scanning every candidate for each merge is faster than a heap. */
#define SHORT_WORD 64
#define INDEX_BITS 8
#define INDEX_MASK ((1u << INDEX_BITS) - 1)

/* Writes a word's symbols before any merge. Returns their number, or 0 if one has no id. */
static ALWAYS_INLINE uint32_t first_symbols(Work *work, const Model *model, const uint8_t *word,
                                            size_t size, bool has_affixes, Symbol *symbols) {
    const Bpe *bpe = &model->bpe;
    uint32_t count = 0;
    for (uint32_t at = 0, unknown_end = UINT32_MAX; at < size;) {
        if (count >= SHORT_WORD) work_charge(work, 10);
        uint32_t end = at + symbol_size(bpe, word + at);
        size_t place = has_affixes ? (at > 0) + 2u * (end == size) : 0;
        uint32_t id = symbol_id(bpe, word + at, place);
        if (LIKELY(id != NO_ID)) {
            symbols[count] = (Symbol){id, at, count - 1, count + 1};
            count++, at = end;
        } else if (model->fallback_ids) {
            for (; at < end; at++, count++)
                symbols[count] = (Symbol){model->fallback_ids[word[at]], at, count - 1, count + 1};
        } else if (model->unknown_id != NO_ID) {
            symbols[count] = (Symbol){model->unknown_id, at, count - 1, count + 1};
            count += !(bpe->fuses_unknown && at == unknown_end);
            at = unknown_end = end;
        } else {
            return 0;
        }
    }
    symbols[count] = (Symbol){NO_ID, (uint32_t)size, count - 1, count};
    return count;
}

/* A short word that is being merged. The links between its symbols are updated only at the end. */
typedef struct {
    /* For each symbol, the rank of merging it with the next, and then its index. So the smallest
     * value is the merge to make. */
    uint32_t candidates[SHORT_WORD];
    uint64_t live; /* a bit for each symbol that remains, and one for the sentinel */
    Symbol *symbols;
    Merged *word;
} Short;

/* A merge that is about to be made, and the two new pairs that it creates. */
typedef struct {
    uint32_t before, left, right, merged;
    Pair pairs[2];
} Move;

static void start_short(const Bpe *bpe, const uint8_t *bytes, Merged *word, Short *state) {
    state->live = UINT64_MAX >> (63 - word->count);
    state->symbols = word->symbols;
    state->word = word;
    memset(state->candidates + (word->count - 1) / 16 * 16, 0xFF, 16 * sizeof(uint32_t));
    for (uint32_t i = 0; i + 1 < word->count; i++) {
        uint32_t rank = bpe->byte_pairs ? bpe->byte_pairs[bytes[i] << 8 | bytes[i + 1]]
                                        : rank_at(bpe, word->symbols, i);
        state->candidates[i] = rank << INDEX_BITS | i;
    }
}

static inline uint32_t next_live(uint64_t live, uint32_t index) {
    return (uint32_t)__builtin_ctzll(live & UINT64_MAX << 1 << index);
}

static ALWAYS_INLINE void plan_move(const Bpe *bpe, const Short *state, uint32_t best, Move *move) {
    uint32_t left = best & INDEX_MASK, right = next_live(state->live, left);
    uint32_t after = next_live(state->live, right), merged = bpe->merged[best >> INDEX_BITS];
    /* For the first symbol, `before` is the symbol itself. That is harmless, because make_move
     * overwrites the first pair's candidate with the second's. */
    uint32_t before = 63 - (uint32_t)__builtin_clzll((state->live & ~(UINT64_MAX << left)) | 1);
    *move = (Move){before,
                   left,
                   right,
                   merged,
                   {pair_of(bpe, pair_key(state->symbols[before].id, merged)),
                    pair_of(bpe, pair_key(merged, state->symbols[after].id))}};
    for (int i = 0; i < 4; i++) __builtin_prefetch(move->pairs[i / 2].slots[i % 2]);
}

static ALWAYS_INLINE void make_move(Short *state, Move move, uint32_t best) {
    uint32_t ranks[2] = {pair_rank(move.pairs[0]), pair_rank(move.pairs[1])};
    Symbol *symbols = state->symbols;
    state->word->last_rank = best >> INDEX_BITS;
    state->live ^= (uint64_t)1 << move.right;
    symbols[move.left].id = move.merged;
    state->candidates[move.right] = UINT32_MAX;
    state->candidates[move.before] = ranks[0] << INDEX_BITS | move.before;
    state->candidates[move.left] = ranks[1] << INDEX_BITS | move.left;
}

/* Returns the smallest value. Larger values must follow them, up to a multiple of 16. */
typedef uint32_t Least(const uint32_t *values, size_t count);

/* Merges several short words together. Each merge waits for memory twice, so every word does one of
 * a merge's three phases before any word does the next. The waits then overlap. */
static ALWAYS_INLINE void take_turns(const Bpe *shared, Short *states, size_t total, Least least) {
    const Bpe tables = *shared,
              *bpe = &tables; /* The compiler knows that no store can change a local copy. */
    Short *active[MERGE_BATCH];
    for (size_t i = 0; i < total; i++) active[i] = &states[i];
    for (size_t count = total, kept; count; count = kept) {
        uint32_t bests[MERGE_BATCH];
        Move moves[MERGE_BATCH];
        for (size_t i = 0; i < count; i++) {
            bests[i] = least(active[i]->candidates, active[i]->word->count);
            __builtin_prefetch(bpe->merged + MIN(bests[i] >> INDEX_BITS, bpe->merge_count));
        }
        kept = 0;
        for (size_t i = 0; i < count; i++) {
            uint32_t best = bests[i];
            active[kept] = active[i];
            bests[kept] = best;
            kept += best >> INDEX_BITS < NO_RANK;
        }
        for (size_t i = 0; i < kept; i++) plan_move(bpe, active[i], bests[i], &moves[i]);
        for (size_t i = 0; i < kept; i++) make_move(active[i], moves[i], bests[i]);
    }
    for (Short *state = states; state < states + total; state++)
        for (uint32_t i = 0, after; i < state->word->count; i = after)
            state->symbols[i].after = after = next_live(state->live, i);
}

static uint32_t least_portable(const uint32_t *values, size_t count) {
    uint32_t least = UINT32_MAX;
    for (size_t i = 0; i < count; i++) least = MIN(least, values[i]);
    return least;
}

#ifdef __x86_64__
AVX2 static inline uint32_t least_avx2(const uint32_t *values, size_t count) {
    const __m256i *blocks = (const __m256i *)values;
    __m256i least = _mm256_set1_epi32(-1);
    for (size_t i = 0; i < count; i += 16, blocks += 2)
        least = _mm256_min_epu32(
            least, _mm256_min_epu32(_mm256_loadu_si256(blocks), _mm256_loadu_si256(blocks + 1)));
    __m128i half = _mm_min_epu32(_mm256_castsi256_si128(least), _mm256_extracti128_si256(least, 1));
    half = _mm_min_epu32(half, _mm_shuffle_epi32(half, 0x4E));
    return (uint32_t)_mm_cvtsi128_si32(_mm_min_epu32(half, _mm_shuffle_epi32(half, 0xB1)));
}

AVX2 static void take_turns_avx2(const Bpe *bpe, Short *states, size_t count) {
    take_turns(bpe, states, count, least_avx2);
}
#endif

static void merge_short(const Bpe *bpe, Short *states, size_t count) {
#ifdef __x86_64__
    if (scanner.has_vectors) return take_turns_avx2(bpe, states, count);
#endif
    take_turns(bpe, states, count, least_portable);
}

void bpe_merge(Work *work, const Model *model, Spans words, Merged merged[MERGE_BATCH]) {
    size_t room = words.count;
    for (size_t i = 0; i < words.count; i++) room += span_size(words, i);
    Symbol *symbols = buffer_reset(&work->escape, &work->scratch[0], room * sizeof(Symbol));
    Short *states = buffer_reset(&work->escape, &work->scratch[2], words.count * sizeof(Short));
    size_t shorts = 0;
    for (size_t i = 0; i < words.count; symbols += span_size(words, i++) + 1) {
        const uint8_t *word = span_at(words, i);
        size_t size = span_size(words, i);
        /* The work is charged first, so a word that exceeds a budget fails before it is merged. */
        if (size >= SHORT_WORD) work_charge(work, 200 * size);
        uint32_t count = model->bpe.has_affixes
                             ? first_symbols(work, model, word, size, true, symbols)
                             : first_symbols(work, model, word, size, false, symbols);
        merged[i] = (Merged){symbols, count, NO_RANK};
        /* Only bpe_merge_long handles tied ranks. */
        if (count >= SHORT_WORD || (model->bpe.tied_ranks && count > 1))
            merged[i].last_rank = bpe_merge_long(work, &model->bpe, symbols, count);
        else if (count > 1)
            start_short(&model->bpe, word, &merged[i], &states[shorts++]);
    }
    merge_short(&model->bpe, states, shorts);
}

bool bpe_put(Work *work, Merged word, Buffer *out) {
    const Symbol *symbols = word.symbols;
    size_t size_before = out->size;
    uint32_t first_stand_in = work->program->model.bpe.first_stand_in;
    for (uint32_t i = 0; i < word.count; i = symbols[i].after) {
        if (i >= SHORT_WORD) work_charge(work, 10);
        if (symbols[i].id >= first_stand_in) {
            out->size = size_before;
            return false;
        }
        put_token(work, out, symbols[i].id, symbols[i].start, symbols[symbols[i].after].start);
    }
    return word.count;
}
