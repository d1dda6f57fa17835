/* From words to tokens. Nearly every word has been seen before, so this is mostly the cache. */
#include "bpe.h"

#define CACHE_BUCKETS (1 << 17)
/* Words whose buckets are fetched from memory together, before any is looked at. */
#define BATCH 128

static void batches_to_ids(Work *work, const uint8_t *bytes, const uint32_t *starts,
                           const uint32_t *ends, size_t count, bool are_parts);
static void encode_word(Work *work, const uint8_t *word, size_t size, bool is_part);

void words_prepare(Work *work) {
    const Model *model = &work->program->model;
    Cache *cache = &work->caches[work->mode];
    if (cache->buckets) return;
    cache_init(&work->escape, cache, CACHE_BUCKETS);
    if (model->kind != BPE) return;
    /* Backwards, so that the early, common tokens are the ones to stay. */
    for (uint32_t id = (uint32_t)model->tokens.count; id--;) {
        size_t size = string_size(&model->tokens, id);
        uint32_t token[INLINE_VALUES] = {id, 0, (uint32_t)size};
        if (model->bpe.is_whole[id] && size <= INLINE_KEY)
            cache_put(cache, string_at(&model->tokens, id), size, token, work->mode == IDS ? 1 : 3);
    }
}

static void run_model(Work *work, const uint8_t *word, size_t size) {
    bool done = false;
    switch (work->program->model.kind) {
    case BPE: done = bpe_word(work, word, size); break;
    case WORD_PIECE: done = word_piece_word(work, word, size); break;
    case WORD_LEVEL: done = word_level_word(work, word, size); break;
    case UNIGRAM: done = unigram_word(work, word, size); break;
    }
    if (LIKELY(done)) return;
    Buffer *answer = &work->scratch[0];
    work->ask(work, NULL, word, size, answer);
    for (size_t i = 0; i < answer->size / sizeof(Token); i++) {
        Token token = ((Token *)answer->data)[i];
        put_token(work, token.id, token.start, token.end);
    }
}

/* A new word is often made of parts that are not new, which no merge can join. */
static void run_bpe_in_parts(Work *work, const uint8_t *word, size_t size) {
    uint32_t *seams = buffer_reset(&work->escape, &work->seams, size * sizeof *seams);
    size_t count = bpe_seams(&work->program->model, word, size, seams);
    if (count == 1) {
        run_model(work, word, size);
    } else if (work->mode == IDS) {
        batches_to_ids(work, word, seams, seams + 1, count, true);
    } else {
        for (size_t i = 0; i < count; i++) {
            size_t at = work->tokens.size;
            encode_word(work, word + seams[i], seams[i + 1] - seams[i], true);
            for (; at < work->tokens.size; at += sizeof(Token)) {
                Token *token = (Token *)(work->tokens.data + at);
                token->start += seams[i];
                token->end += seams[i];
            }
        }
    }
}

/* The cache holds what merging gives, so that words and parts of words can share it. The tokens
 * that only ignore_merges gives are kept out of it: whole words find them here. */
static void encode_word(Work *work, const uint8_t *word, size_t size, bool is_part) {
    const Model *model = &work->program->model;
    Cache *cache = &work->caches[work->mode];
    Buffer *out = model_output(work);
    if (cache_get(&work->escape, cache, word, size, out)) return;

    uint32_t unmerged = model->bpe.ignore_merges ? trie_find(&model->trie, word, size) : NO_ID;
    size_t first = out->size;
    if (unmerged != NO_ID && !is_part)
        put_token(work, unmerged, 0, size);
    else if (model->kind == BPE && !is_part)
        run_bpe_in_parts(work, word, size);
    else
        run_model(work, word, size);
    buffer_room(&work->escape, out, 0);
    if (unmerged == NO_ID)
        cache_put(cache, word, size, (uint32_t *)(out->data + first),
                  (out->size - first) / sizeof(uint32_t));
}

static void batch_to_ids(Work *work, const uint8_t *bytes, const uint32_t *starts,
                         const uint32_t *ends, size_t count, bool are_parts) {
    const Cache cache = work->caches[IDS];
    Key keys[BATCH];
    const Bucket *buckets[BATCH];
    for (size_t i = 0; i < count; i++) {
        keys[i] = inline_key(bytes + starts[i], ends[i] - starts[i]);
        buckets[i] = cache_bucket(&cache, keys[i]);
        __builtin_prefetch(buckets[i]);
    }
    for (size_t i = 0; i < count; i++) {
        uint32_t *out = buffer_room(&work->escape, &work->ids, BATCH * INLINE_VALUES * sizeof *out);
        for (; i < count; i++) {
            const Slot *slot = bucket_slot(buckets[i], keys[i]);
            if (!LIKELY(holds(slot, keys[i]) && slot_count(slot) != IN_ARENA)) break;
            slot_copy(slot, out);
            out += slot_count(slot);
        }
        work->ids.size = (size_t)((uint8_t *)out - work->ids.data);
        if (i < count) encode_word(work, bytes + starts[i], ends[i] - starts[i], are_parts);
    }
}

static void batches_to_ids(Work *work, const uint8_t *bytes, const uint32_t *starts,
                           const uint32_t *ends, size_t count, bool are_parts) {
    for (size_t i = 0; i < count; i += BATCH)
        batch_to_ids(work, bytes, starts + i, ends + i, MIN(BATCH, count - i), are_parts);
}

void words_to_ids(Work *work, const uint8_t *bytes, const uint32_t *starts, const uint32_t *ends,
                  size_t count) {
    batches_to_ids(work, bytes, starts, ends, count, false);
}

void word_to_tokens(Work *work, const uint8_t *word, size_t size) {
    work->tokens.size = 0;
    encode_word(work, word, size, false);
}
