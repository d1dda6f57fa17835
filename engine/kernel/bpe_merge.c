/* Merging one word: the twin of models/_bpe.py. The lowest rank goes first, then the leftmost. */
#include "bpe.h"

/* Up to here, looking at every candidate each time is faster than a heap. */
#define SHORT_WORD 64
#define INDEX_BITS 8

static size_t first_symbols(const Model *model, const uint8_t *word, size_t size, Symbol *symbols) {
    const Bpe *bpe = &model->bpe;
    uint32_t count = 0;
    for (uint32_t at = 0; at < size;) {
        uint32_t id = symbol_id(bpe, word + at), end = at + symbol_size(bpe, word + at);
        if (LIKELY(id != NO_ID)) {
            symbols[count] = (Symbol){id, at, count - 1, count + 1};
            count++, at = end;
        } else if (model->fallback_ids) {
            for (; at < end; at++, count++)
                symbols[count] = (Symbol){model->fallback_ids[word[at]], at, count - 1, count + 1};
        } else {
            return 0;
        }
    }
    symbols[count] = (Symbol){NO_ID, (uint32_t)size, count - 1, count};
    return count;
}

/* Merges a symbol with the next one, whose index it returns. */
static inline uint32_t join(Symbol *symbols, uint32_t left, uint32_t merged) {
    uint32_t right = symbols[left].after, after = symbols[right].after;
    symbols[left].id = merged;
    symbols[left].after = after;
    symbols[after].before = left;
    symbols[right].id = NO_ID;
    return right;
}

/* NO_ID, which the last symbol has after it, makes a key that no pair has. */
static inline uint32_t rank_at(const Bpe *bpe, const Symbol *symbols, uint32_t left) {
    uint32_t right = symbols[symbols[left].after].id;
    return pair_rank(bpe, symbols[left].id, right) | (right == NO_ID ? NO_RANK : 0);
}

static uint32_t merge_short(const Bpe *bpe, const uint8_t *word, Symbol *symbols, uint32_t count) {
    /* A rank and an index, so that the least is the one to take. */
    uint32_t candidates[SHORT_WORD], last = NO_RANK;
    for (uint32_t i = 0; i + 1 < count; i++) {
        uint32_t rank =
            bpe->by_byte ? bpe->byte_pairs[word[i] << 8 | word[i + 1]] : rank_at(bpe, symbols, i);
        candidates[i] = rank << INDEX_BITS | i;
    }
    for (;;) {
        uint32_t best = UINT32_MAX;
        for (uint32_t i = 0; i + 1 < count; i++) best = MIN(best, candidates[i]);
        uint32_t rank = best >> INDEX_BITS, left = best & ((1 << INDEX_BITS) - 1);
        if (rank >= NO_RANK) return last;
        last = rank;
        candidates[join(symbols, left, bpe->merged[rank])] = UINT32_MAX;
        uint32_t before = left ? symbols[left].before : 0;
        candidates[before] = rank_at(bpe, symbols, before) << INDEX_BITS | before;
        candidates[left] = rank_at(bpe, symbols, left) << INDEX_BITS | left;
    }
}

typedef struct {
    uint64_t *entries; /* a rank and an index */
    size_t count;
} Heap;

static void heap_push(Heap *heap, uint32_t rank, uint32_t index) {
    if (rank == NO_RANK) return;
    uint64_t entry = (uint64_t)rank << 32 | index, *entries = heap->entries;
    size_t at = heap->count++;
    for (; at && entry < entries[(at - 1) / 2]; at = (at - 1) / 2)
        entries[at] = entries[(at - 1) / 2];
    entries[at] = entry;
}

static uint64_t heap_pop(Heap *heap) {
    uint64_t *entries = heap->entries, least = entries[0], last = entries[--heap->count];
    size_t at = 0;
    for (size_t child = 1; child < heap->count; at = child, child = 2 * at + 1) {
        child += entries[child + 1] < entries[child];
        if (last <= entries[child]) break;
        entries[at] = entries[child];
    }
    entries[at] = last;
    return least;
}

static uint32_t merge_long(Work *work, const Bpe *bpe, Symbol *symbols, uint32_t count) {
    /* Each merge takes one entry and adds two at most. */
    Heap heap = {buffer_reset(&work->escape, &work->scratch[1], 2 * sizeof(uint64_t) * count), 0};
    for (uint32_t i = 0; i < count; i++) heap_push(&heap, rank_at(bpe, symbols, i), i);
    uint32_t last = NO_RANK;
    while (heap.count) {
        uint64_t entry = heap_pop(&heap);
        uint32_t rank = (uint32_t)(entry >> 32), left = (uint32_t)entry;
        if (symbols[left].id == NO_ID || rank_at(bpe, symbols, left) != rank) continue;
        last = rank;
        join(symbols, left, bpe->merged[rank]);
        if (left)
            heap_push(&heap, rank_at(bpe, symbols, symbols[left].before), symbols[left].before);
        heap_push(&heap, rank_at(bpe, symbols, left), left);
    }
    return last;
}

uint32_t bpe_merge(Work *work, const Model *model, const uint8_t *word, size_t size,
                   size_t *count) {
    Symbol *symbols = buffer_reset(&work->escape, &work->scratch[0], (size + 1) * sizeof(Symbol));
    *count = first_symbols(model, word, size, symbols);
    if (!*count) return NO_ID;
    return *count <= SHORT_WORD ? merge_short(&model->bpe, word, symbols, (uint32_t)*count)
                                : merge_long(work, &model->bpe, symbols, (uint32_t)*count);
}

bool bpe_word(Work *work, const uint8_t *word, size_t size) {
    size_t count;
    if (bpe_merge(work, &work->program->model, word, size, &count) == NO_ID) return false;
    const Symbol *symbols = (Symbol *)work->scratch[0].data;
    for (uint32_t i = 0; i < count; i = symbols[i].after)
        put_token(work, symbols[i].id, symbols[i].start, symbols[symbols[i].after].start);
    return true;
}
