/* Encodes a word that has symbols with no id, for a BPE model that drops such symbols. */
#include "bpe.h"

/* Returns a symbol's size in bytes when it is written in the model's alphabet. */
static size_t spelt_size(const Bpe *bpe, const uint8_t *symbol) {
    if (bpe->by_byte) return '!' <= *symbol && *symbol <= '~' ? 1 : 2;
    return *symbol == ' ' ? bpe->space_size : char_size(*symbol);
}

/* A position in a word. `spelt` is the same position in the word as the model writes it. */
typedef struct {
    const uint8_t *word;
    uint32_t at;
    size_t spelt;
} Cursor;

/* Advances to the symbol that contains byte `spelt` of the model's form of the word. */
static uint32_t seek(const Bpe *bpe, Cursor *cursor, size_t spelt) {
    for (size_t size;
         cursor->spelt + (size = spelt_size(bpe, cursor->word + cursor->at)) <= spelt;) {
        cursor->spelt += size;
        cursor->at += symbol_size(bpe, cursor->word + cursor->at);
    }
    return cursor->at;
}

/* Gives the tokens the offsets that `tokenizers` gives. It lays the tokens one after another from
 * the start of the word, as if no symbol had been dropped. */
static void lay_over(Work *work, const uint8_t *word, const uint8_t *kept, Token *token,
                     Token *end) {
    const Bpe *bpe = &work->program->model.bpe;
    Cursor cursor = {word, 0, 0};
    for (size_t laid = 0; token < end; token++) {
        uint32_t start = seek(bpe, &cursor, laid);
        for (size_t at = token->start; at < token->end; at += symbol_size(bpe, kept + at))
            laid += spelt_size(bpe, kept + at);
        uint32_t last = seek(bpe, &cursor, laid - 1);
        *token = (Token){token->id, start, last + symbol_size(bpe, word + last)};
        work_charge(work, 10);
    }
}

void bpe_drop_unknown(Work *work, const uint8_t *word, size_t size, Buffer *out) {
    const Model *model = &work->program->model;
    uint8_t *kept = buffer_reset(&work->escape, &work->answer, size);
    uint32_t ends[] = {0, 0};
    for (size_t at = 0, step; at < size; at += step) {
        step = symbol_size(&model->bpe, word + at);
        memcpy(kept + ends[1], word + at, 4);
        if (symbol_id(&model->bpe, word + at, 0) != NO_ID) ends[1] += (uint32_t)step;
        work_charge(work, 2);
    }
    size_t first = out->size;
    Merged merged[MERGE_BATCH];
    bpe_merge(work, model, (Spans){kept, ends, ends + 1, 1}, merged);
    if (bpe_put(work, merged[0], out) && work->mode == ALIGNED)
        lay_over(work, word, kept, (Token *)(out->data + first), (Token *)(out->data + out->size));
}
