/* Builds the tables that the kernel derives from those that Python gives it. */
#include <stdlib.h>

#include "bpe.h"

static void build(Work *work, Program *program) {
    for (size_t i = 0; i < program->op_count; i++)
        if (program->ops[i].rewrite.traits) rewrite_prepare(work, &program->ops[i].rewrite);
    finder_build(work, &program->raw);
    finder_build(work, &program->normalized);

    Model *model = &program->model;
    if (model->kind == BPE)
        bpe_build(work, model);
    else
        trie_build(&work->escape, &model->trie, &model->tokens, NULL, work->scratch);
    if (model->kind == WORD_PIECE)
        model->continuing_root = trie_walk(&model->trie, model->prefix.at, model->prefix.size);
}

Status program_build(Work *work, Program *program) {
    if (setjmp(work->escape.start)) return work->escape.status;
    build(work, program);
    return DONE;
}

void program_free(Program *program) {
    for (size_t i = 0; i < program->op_count; i++) table_free(program->ops[i].rewrite.trie.nodes);
    free(program->ops);
    table_free(program->raw.trie.nodes);
    table_free(program->normalized.trie.nodes);
    table_free(program->model.trie.nodes);
    bpe_free(&program->model.bpe);
}
