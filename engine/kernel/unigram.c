/* Finds a word's best-scoring tokens. This is the C version of models/_unigram.py. */
#include <math.h>

#include "work.h"

/* The best path that ends at some byte. */
typedef struct {
    double score;
    uint32_t id, start; /* of its last piece */
} Path;

static inline void offer(Path *path, double score, uint32_t id, size_t start) {
    if (score > path->score) *path = (Path){score, id, (uint32_t)start};
}

static void put_piece(Work *work, Buffer *out, const uint8_t *word, uint32_t id, size_t start,
                      size_t end) {
    const Model *model = &work->program->model;
    if (id == model->unknown_id) {
        uint32_t known = trie_find(&model->trie, word + start, end - start);
        if (known == NO_ID && model->fallback_ids) {
            for (size_t at = start; at < end; at++)
                put_token(work, out, model->fallback_ids[word[at]], start, end);
            return;
        }
        id = known == NO_ID ? id : known;
    }
    put_token(work, out, id, start, end);
}

bool unigram_word(Work *work, const uint8_t *word, size_t size, Buffer *out) {
    const Model *model = &work->program->model;
    Path *paths = buffer_reset(&work->escape, &work->scratch[0], (size + 1) * sizeof(Path));
    for (size_t end = 0; end <= size; end++) {
        paths[end] = (Path){end ? -INFINITY : 0, NO_ID, 0};
        work_charge(work, 10);
    }

    for (size_t start = 0, next; start < size; start = next) {
        next = start + char_size(word[start]);
        work_charge(work, 20);
        double so_far = paths[start].score;
        bool is_known = false;
        uint32_t node = TRIE_ROOT;
        for (size_t end = start; end < size;) {
            if ((node = trie_child(&model->trie, node, word[end++])) == NO_NODE) break;
            uint32_t id = model->trie.nodes[node].value;
            if (id == NO_ID) continue;
            offer(&paths[end], model->scores[id] + so_far, id, start);
            is_known |= end == next;
        }
        if (is_known) continue;
        if (model->unknown_id == NO_ID) return false;
        offer(&paths[next], model->unknown_score + so_far, model->unknown_id, start);
    }

    /* The path is read backwards, so its pieces go on a stack. Neighbouring unknown pieces are
     * joined. */
    Token *stack = buffer_reset(&work->escape, &work->scratch[1], size * sizeof(Token));
    size_t count = 0;
    for (uint32_t end = (uint32_t)size; end; end = paths[end].start) {
        Path path = paths[end];
        work_charge(work, 5);
        if (path.id == NO_ID) return false; /* The scores overflowed. */
        if (path.id == model->unknown_id && count && stack[count - 1].id == path.id)
            stack[count - 1].start = path.start;
        else
            stack[count++] = (Token){path.id, path.start, end};
    }
    for (; count--; work_charge(work, 5))
        put_piece(work, out, word, stack[count].id, stack[count].start, stack[count].end);
    return true;
}
