/* Turns words into tokens. Nearly every word has been seen before, so most come from the cache.
 *
 * Most of the time is spent waiting for memory. So words are handled a window at a time, and each
 * stage runs on the whole window before the next starts, which lets the waits overlap:
 *
 * - probe finds the words whose key and values are inline in the cache.
 * - probe_again finds the other cached words, and the repeats within the window.
 * - run_in_parts or run_model encodes the words that are new.
 * - stitch writes all the results in the order of the words.
 *
 * A word's tokens are a list of 32-bit "values", which are ids or, in ALIGNED mode, Tokens. */
#include "bpe.h"
#include "probe.h"

#define CACHE_BUCKETS (1 << 17)
#define PASSING_BUCKETS (1 << 10)

/* Where in `found` the values are of a word that the first probe missed. */
typedef struct {
    uint32_t first, count;
} Miss;

typedef struct {
    Work *work;
    Cache *cache;
    Spans words;
    bool are_parts; /* the words are parts of longer words, from run_in_parts */
    Buffer *found;  /* the misses' values */
    Probe probe;
    size_t new_count;
    Miss misses[WINDOW];
    uint32_t twins[WINDOW]; /* for each miss, the first one with the same text */
    uint32_t news[WINDOW];  /* the misses that are left to the model, and their spans */
    uint32_t new_starts[WINDOW], new_ends[WINDOW];
} Window;

static void encode_spans(Work *work, Spans words, bool are_parts, Buffer *out, uint32_t *bounds);

void words_prepare(Work *work) {
    const Model *model = &work->program->model;
    Cache *cache = &work->caches[work->mode];
    if (cache->buckets) return;
    cache_init(&work->escape, cache, work->is_passing ? PASSING_BUCKETS : CACHE_BUCKETS);
    if (work->is_passing || !model->bpe.is_whole) return;
    /* Fill the cache with the vocabulary, backwards, so the early and common tokens are not
     * evicted. */
    for (uint32_t id = model->bpe.first_stand_in; id--;) {
        const uint8_t *bytes = string_at(&model->tokens, id);
        size_t size = string_size(&model->tokens, id);
        uint32_t token[INLINE_VALUES] = {id, 0, (uint32_t)size};
        /* A byte-level token need not be UTF-8, so skip any that could be mistaken for another
         * key. */
        if (model->bpe.is_whole[id] && size <= INLINE_KEY && *bytes != KNOWN_ID &&
            bytes[size - 1] != 0xFF)
            cache_put(cache, bytes, size, token, work->mode == IDS ? 1 : 3);
    }
}

/* Assigns to a miss the values that were just added to `found`, from index `first` on. */
static void resolve(Window *window, Miss *miss, size_t first) {
    miss->first = (uint32_t)first;
    miss->count = (uint32_t)(value_count(window->found) - first);
}

/* Sorts the misses into words that are cached after all, repeats of a new word, and new words. */
static void probe_again(Window *window) {
    Work *work = window->work;
    const Model *model = &work->program->model;
    const Spans words = window->words;
    Key keys[WINDOW];
    for (size_t m = 0; m < window->probe.miss_count; m++) {
        size_t word = window->probe.missed[m];
        keys[m] = cache_key(span_at(words, word), span_size(words, word));
        __builtin_prefetch(cache_bucket(window->cache, keys[m]));
    }
    for (size_t m = 0; m < window->probe.miss_count; m++) {
        const Values *values = bucket_find(cache_bucket(window->cache, keys[m]), keys[m]);
        if (values && !inline_count(values))
            __builtin_prefetch(window->cache->arena + values->at[2]);
    }

    uint16_t seen[256] = {0}; /* by hash: a new word's miss, plus one */
    window->new_count = 0;
    for (uint32_t m = 0; m < window->probe.miss_count; m++) {
        Miss *miss = &window->misses[m];
        const uint8_t *bytes = span_at(words, window->probe.missed[m]);
        size_t size = span_size(words, window->probe.missed[m]), first = value_count(window->found);
        window->twins[m] = m;
        if (cache_get(&work->escape, window->cache, keys[m], bytes, size, window->found)) {
            resolve(window, miss, first);
            continue;
        }
        /* The cache holds only the results of merging, so that whole words and parts can share it.
         * With ignore_merges, a whole word that merging would not make is found in the trie. */
        bool may_be_unmerged = model->bpe.ignore_merges && !window->are_parts;
        uint32_t id = may_be_unmerged ? trie_find(&model->trie, bytes, size) : NO_ID;
        if (*bytes == KNOWN_ID) id = (uint32_t)load64(bytes + 1);
        if (id != NO_ID) {
            put_token(work, window->found, id, 0, size);
            resolve(window, miss, first);
            continue;
        }
        uint16_t *earlier = &seen[key_hash(keys[m]) >> 56];
        size_t other = *earlier ? window->probe.missed[*earlier - 1] : window->probe.missed[m];
        if (*earlier && span_size(words, other) == size &&
            !memcmp(span_at(words, other), bytes, size)) {
            window->twins[m] = *earlier - 1u;
            continue;
        }
        *earlier = (uint16_t)(m + 1);
        window->new_starts[window->new_count] = words.starts[window->probe.missed[m]];
        window->new_ends[window->new_count] = words.ends[window->probe.missed[m]];
        window->news[window->new_count++] = m;
    }
}

static Spans new_words(const Window *window) {
    return (Spans){window->words.bytes, window->new_starts, window->new_ends, window->new_count};
}

/* Caches the tokens of the new word with this index. */
static void remember(Window *window, size_t new) {
    const Model *model = &window->work->program->model;
    const Miss *miss = &window->misses[window->news[new]];
    const uint8_t *bytes = span_at(new_words(window), new);
    size_t size = span_size(new_words(window), new);
    /* With ignore_merges, a part's tokens must not be cached for a word that is itself a token. */
    if (model->bpe.ignore_merges && trie_find(&model->trie, bytes, size) != NO_ID) return;
    cache_put(window->cache, bytes, size, (uint32_t *)window->found->data + miss->first,
              miss->count);
}

static void learn(Window *window, size_t new, size_t first) {
    resolve(window, &window->misses[window->news[new]], first);
    remember(window, new);
}

/* Handles a fallback, which is a word that Python must encode. */
static void ask_general_path(Work *work, const uint8_t *word, size_t size, Buffer *out) {
    work->ask(work, NULL, word, size, &work->answer);
    for (size_t i = 0; i < work->answer.size / sizeof(Token); i++) {
        Token token = ((Token *)work->answer.data)[i];
        put_token(work, out, token.id, token.start, token.end);
    }
}

static void run_model(Window *window) {
    Work *work = window->work;
    const Model *model = &work->program->model;
    Spans words = new_words(window);
    Merged merged[MERGE_BATCH];
    uint32_t awkward[WINDOW], awkward_count = 0;
    for (uint32_t i = 0; i < words.count; i++) {
        const uint8_t *word = span_at(words, i);
        size_t size = span_size(words, i), first = value_count(window->found);
        bool done = false;
        switch (model->kind) {
        case BPE:
            if (i % MERGE_BATCH == 0)
                bpe_merge(work, model, spans_from(words, i, MERGE_BATCH), merged);
            done = bpe_put(work, merged[i % MERGE_BATCH], window->found);
            break;
        case WORD_PIECE: done = word_piece_word(work, word, size, window->found); break;
        case WORD_LEVEL: done = word_level_word(work, word, size, window->found); break;
        case UNIGRAM: done = unigram_word(work, word, size, window->found); break;
        }
        if (LIKELY(done))
            learn(window, i, first);
        else
            awkward[awkward_count++] = i;
    }
    for (uint32_t *i = awkward; i < awkward + awkward_count; i++) {
        size_t first = value_count(window->found);
        (model->bpe.drops_unknown ? bpe_drop_unknown : ask_general_path)(
            work, span_at(words, *i), span_size(words, *i), window->found);
        learn(window, *i, first);
    }
}

/* Splits the new words at their seams and encodes the parts, which are often in the cache even if
 * the word is not. Returns false, having done nothing, if none of the words has a seam. */
static bool run_in_parts(Window *window) {
    Work *work = window->work;
    Spans words = new_words(window);
    uint32_t firsts[WINDOW + 1]; /* each word's first part */
    firsts[0] = 0;
    work->part_starts.size = work->part_ends.size = 0;
    for (size_t i = 0; i < words.count; i++) {
        size_t size = span_size(words, i);
        uint32_t *starts = buffer_room(&work->escape, &work->part_starts, size * sizeof *starts);
        size_t count = bpe_seams(work, words.bytes, words.starts[i], words.ends[i], starts);
        work->part_starts.size += count * sizeof *starts;
        memcpy(buffer_extend(&work->escape, &work->part_ends, count * sizeof *starts), starts + 1,
               count * sizeof *starts);
        firsts[i + 1] = firsts[i] + (uint32_t)count;
    }
    if (firsts[words.count] == words.count) return false;
    Spans parts = {words.bytes, (uint32_t *)work->part_starts.data,
                   (uint32_t *)work->part_ends.data, firsts[words.count]};
    uint32_t *bounds =
        buffer_reset(&work->escape, &work->part_bounds, (parts.count + 1) * sizeof *bounds);
    bounds[0] = (uint32_t)value_count(window->found);
    encode_spans(work, parts, true, window->found, bounds + 1);

    for (size_t i = 0; i < words.count; i++) {
        Miss *miss = &window->misses[window->news[i]];
        miss->first = bounds[firsts[i]];
        miss->count = bounds[firsts[i + 1]] - miss->first;
        for (size_t part = firsts[i] + 1; work->mode == ALIGNED && part < firsts[i + 1]; part++)
            for (size_t at = bounds[part]; at < bounds[part + 1]; at += TOKEN_VALUES) {
                Token *token = (Token *)((uint32_t *)window->found->data + at);
                token->start += parts.starts[part] - words.starts[i];
                token->end += parts.starts[part] - words.starts[i];
            }
        if (firsts[i + 1] - firsts[i] > 1) remember(window, i);
    }
    return true;
}

/* Writes the hits' values to `out`, with each miss's values inserted at its position. */
static void stitch(const Window *window, Buffer *out, uint32_t *bounds) {
    size_t word = 0, taken = 0;
    for (size_t m = 0; m <= window->probe.miss_count; m++) {
        bool is_last = m == window->probe.miss_count;
        size_t stop = is_last ? window->words.count : window->probe.missed[m];
        size_t hits_end = window->probe.bounds[stop - is_last], shift = value_count(out) - taken;
        buffer_append(&window->work->escape, out, window->probe.hits + taken, hits_end - taken);
        for (; bounds && word < stop; word++)
            bounds[word] = (uint32_t)(window->probe.bounds[word] + shift);
        taken = hits_end;
        if (is_last) break;
        const Miss *miss = &window->misses[window->twins[m]];
        buffer_append(&window->work->escape, out, (uint32_t *)window->found->data + miss->first,
                      miss->count);
        if (bounds) bounds[word++] = (uint32_t)value_count(out);
    }
}

static void encode_spans(Work *work, Spans words, bool are_parts, Buffer *out, uint32_t *bounds) {
    Window *window = buffer_reset(&work->escape, &work->windows[are_parts], sizeof(Window));
    window->work = work;
    window->cache = &work->caches[work->mode];
    window->are_parts = are_parts;
    window->found = &work->found[are_parts];
    for (size_t first = 0; first < words.count; first += WINDOW) {
        window->words = spans_from(words, first, WINDOW);
        buffer_reset(&work->escape, window->found, 0);
        probe(window->cache, window->words, &window->probe);
        probe_again(window);
        work_charge(work, 4 * window->words.count + 250 * window->new_count);
        bool may_be_cut = work->program->model.bpe.joints && !are_parts;
        if (!may_be_cut || !run_in_parts(window)) run_model(window);
        stitch(window, out, bounds ? bounds + first : NULL);
    }
}

void words_encode(Work *work, Spans words, Buffer *out, uint32_t *bounds) {
    encode_spans(work, words, false, out, bounds);
}
