/* WordPiece and WordLevel. These are the C versions of the models in models/_words.py. */
#include "work.h"

/* Outputs the word as one token, with the unknown id for NO_ID. Returns false if there is none. */
static bool put_whole(Work *work, uint32_t id, size_t size, Buffer *out) {
    if (id == NO_ID) id = work->program->model.unknown_id;
    if (id != NO_ID) put_token(work, out, id, 0, size);
    return id != NO_ID;
}

bool word_level_word(Work *work, const uint8_t *word, size_t size, Buffer *out) {
    return put_whole(work, trie_find(&work->program->model.trie, word, size), size, out);
}

bool word_piece_word(Work *work, const uint8_t *word, size_t size, Buffer *out) {
    const Model *model = &work->program->model;
    if (size > model->longest_word) {
        size_t chars = 0;
        for (size_t at = 0; at < size; at++) chars += !is_continuation(word[at]);
        if (chars > model->longest_word) return put_whole(work, NO_ID, size, out);
    }
    size_t first = out->size;
    uint32_t root = TRIE_ROOT;
    for (size_t start = 0, end = 0; start < size; start = end, root = model->continuing_root) {
        uint32_t id =
            root == NO_NODE ? NO_ID : trie_longest(&model->trie, root, word, start, size, &end);
        if (id == NO_ID) {
            out->size = first;
            return put_whole(work, NO_ID, size, out);
        }
        put_token(work, out, id, start, end);
        work_charge(work, 20);
    }
    return true;
}
