/* Merges a long word one window at a time, so that the cost is linear in its length.
 *
 * A list of tokens is the result of merging its text if, and only if, every two neighbouring tokens
 * are the result of merging their own text. So the tokens of two overlapping windows can be joined
 * where the first window has the token that the second starts with. */
#include "bpe.h"

#define NARROWEST 1024

typedef struct {
    uint64_t *entries; /* each has a rank in its high half, and an index in its low half */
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

/* Returns a merge's priority in the heap. That is its rank, unless the model has ties. */
static inline uint32_t turn_of(const Bpe *bpe, uint32_t rank) {
    return bpe->tied_ranks && rank != NO_RANK ? bpe->tied_ranks[rank] : rank;
}

/* Adds the merge of the symbol at `left` with the next one to the heap, if there is such a
 * merge. */
static inline void offer(Heap *heap, const Bpe *bpe, const Symbol *symbols, uint32_t left) {
    heap_push(heap, turn_of(bpe, rank_at(bpe, symbols, left)), left);
}

/* Merges a symbol with the next one. */
static inline void join(Symbol *symbols, uint32_t left, uint32_t merged) {
    uint32_t right = symbols[left].after, after = symbols[right].after;
    symbols[left].id = merged;
    symbols[left].after = after;
    symbols[after].before = left;
    symbols[right].id = NO_ID;
}

/* Merges a copy of some symbols, as if they were a word. */
static Merged merge_window(Work *work, const Bpe *bpe, const Symbol *from, uint32_t count) {
    /* Each merge removes one entry from the heap, and adds at most two. */
    size_t heap_size = 2 * sizeof(uint64_t) * count;
    uint8_t *room =
        buffer_reset(&work->escape, &work->scratch[1], heap_size + (count + 1) * sizeof(Symbol));
    Heap heap = {(uint64_t *)room, 0};
    Symbol *symbols = (Symbol *)(room + heap_size);
    for (uint32_t i = 0; i < count; i++) symbols[i] = (Symbol){from[i].id, 0, i - 1, i + 1};
    symbols[count] = (Symbol){NO_ID, 0, count - 1, count};

    for (uint32_t i = 0; i < count; i++) offer(&heap, bpe, symbols, i);
    uint32_t last = NO_RANK;
    while (heap.count) {
        work_charge(work, 30);
        uint64_t entry = heap_pop(&heap);
        uint32_t turn = (uint32_t)(entry >> 32), left = (uint32_t)entry;
        if (symbols[left].id == NO_ID) continue;
        uint32_t rank = rank_at(bpe, symbols, left);
        if (turn_of(bpe, rank) != turn) continue;
        last = rank;
        join(symbols, left, bpe->merged[rank]);
        if (left) offer(&heap, bpe, symbols, symbols[left].before);
        offer(&heap, bpe, symbols, left);
    }
    work_charge(work, 10 * count);
    return (Merged){symbols, count, last};
}

/* Merges the word in windows of this width, and returns false if two windows disagree. Each token's
 * id goes in the `before` field of its first symbol. That keeps the original ids, so the caller can
 * try again with wider windows. */
static bool merge_windows(Work *work, const Bpe *bpe, Merged *word, size_t width) {
    for (uint32_t first = 0;;) {
        Symbol *symbols = word->symbols + first;
        Merged window = merge_window(work, bpe, symbols, (uint32_t)MIN(width, word->count - first));
        if (first && first + window.symbols->after != symbols->after) return false;
        word->last_rank = window.last_rank;
        /* A window's last tokens are not trusted, since the text after them could change them. */
        bool is_last = first + window.count == word->count;
        uint32_t trusted = window.count - (is_last ? 0 : window.count / 8), last = 0;
        for (uint32_t i = 0, after; i < trusted; last = i, i = after) {
            if ((after = window.symbols[i].after) > trusted) break;
            symbols[i].before = window.symbols[i].id;
            symbols[i].after = first + after;
        }
        if (is_last) return true;
        if (!last) return false;
        first += last;
    }
}

uint32_t bpe_merge_long(Work *work, const Bpe *bpe, Symbol *symbols, uint32_t count) {
    Merged word = {symbols, count, NO_RANK};
    for (size_t width = NARROWEST; !merge_windows(work, bpe, &word, width);) width *= 4;
    for (uint32_t i = 0; i < count; i = symbols[i].after) {
        symbols[i].id = symbols[i].before;
        work_charge(work, 10);
    }
    return word.last_rank;
}
