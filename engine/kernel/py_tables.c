/* Reads the tables that _pipeline/ makes. Each function is a converter for the "O&" format. */
#include "py.h"

int as_table(PyObject *bytes, const void **table) {
    return bytes == Py_None || (*table = PyBytes_AsString(bytes)) != NULL;
}

int as_strings(PyObject *pair, Strings *strings) {
    Py_ssize_t size;
    if (!PyArg_ParseTuple(pair, "O&y#", as_table, &strings->bytes, &strings->offsets, &size))
        return 0;
    strings->count = (size_t)size / sizeof(uint32_t) - 1;
    return 1;
}

int as_ids(PyObject *bytes, Ids *ids) {
    const char *values = PyBytes_AsString(bytes);
    if (values) *ids = (Ids){(const int32_t *)values, bytes_of(bytes).size / sizeof(int32_t), 0};
    return values != NULL;
}

static int as_machine(PyObject *tables, Machine *machine) {
    return PyArg_ParseTuple(tables, "O&O&O&", as_table, &machine->classes, as_table,
                            &machine->backward, as_table, &machine->forward);
}

static int as_finder(PyObject *tables, Finder *finder) {
    return PyArg_ParseTuple(tables, "O&O&O&", as_strings, &finder->texts, as_table, &finder->ids,
                            as_table, &finder->options);
}

static int as_padded(PyObject *bytes, Bytes *text) {
    if (!as_table(bytes, (const void **)&text->at)) return 0;
    text->size = (size_t)PyBytes_Size(bytes) - PADDING;
    return 1;
}

static int as_rewrite(PyObject *tables, Rewrite *rewrite) {
    Py_ssize_t size = 0;
    int parsed = PyArg_ParseTuple(tables, "O&O&|O&y#O&O&", as_table, &rewrite->traits, as_strings,
                                  &rewrite->replacements, as_table, &rewrite->classes,
                                  &rewrite->compositions, &size, as_strings, &rewrite->keys,
                                  as_table, &rewrite->moves);
    rewrite->composition_count = (size_t)size / sizeof(uint64_t);
    return parsed;
}

static int as_flag(PyObject *value, bool *flag) {
    int truth = PyObject_IsTrue(value);
    *flag = truth > 0;
    return truth >= 0;
}

static int as_op(PyObject *tables, Op *op) {
    int kind;
    PyObject *rest;
    if (!PyArg_ParseTuple(tables, "iO", &kind, &rest)) return 0;
    switch (op->kind = (OpKind)kind) {
    case REPLACE:
        return PyArg_ParseTuple(rest, "O&O&O&", as_machine, &op->machine, as_padded, &op->literal,
                                as_padded, &op->content);
    case PREFIX:
        return PyArg_ParseTuple(rest, "O&O&O&", as_padded, &op->content, as_flag,
                                &op->unless_present, as_flag, &op->first_only);
    case SPLIT: return PyArg_ParseTuple(rest, "O&i", as_machine, &op->machine, &op->ascii_rules);
    case SPELL: return PyArg_ParseTuple(rest, "O&", as_strings, &op->spellings);
    case ASKED_REPLACE:
    case ASKED_SPLIT: return PyArg_ParseTuple(rest, "|O&", as_padded, &op->content);
    default: return as_rewrite(rest, &op->rewrite);
    }
}

static int as_ops(PyObject *ops, Program *program) {
    size_t count = (size_t)PyTuple_Size(ops);
    if (!(program->ops = calloc(count + 1, sizeof(Op)))) return !!PyErr_NoMemory();
    program->op_count = count;
    for (size_t i = 0; i < count; i++)
        if (!as_op(PyTuple_GetItem(ops, (Py_ssize_t)i), &program->ops[i])) return 0;
    return 1;
}

static int as_bpe(PyObject *tables, Bpe *bpe) {
    Py_ssize_t symbols_size, merges_size;
    if (!PyArg_ParseTuple(tables, "y#y#O&O&O&O&O&O&O&bO&I", &bpe->symbol_ids, &symbols_size,
                          &bpe->merges, &merges_size, as_flag, &bpe->by_byte, as_flag,
                          &bpe->has_affixes, as_flag, &bpe->is_complete, as_flag,
                          &bpe->ignore_merges, as_flag, &bpe->fuses_unknown, as_flag,
                          &bpe->drops_unknown, as_flag, &bpe->gets_whole_texts, &bpe->space_size,
                          as_table, &bpe->tied_ranks, &bpe->first_stand_in))
        return 0;
    bpe->symbol_count = (size_t)symbols_size / sizeof(uint32_t) / (bpe->has_affixes ? 4 : 1);
    bpe->merge_count = (size_t)merges_size / (3 * sizeof(uint32_t));
    return 1;
}

static int as_model(PyObject *tables, Model *model) {
    int kind;
    PyObject *rest;
    if (!PyArg_ParseTuple(tables, "iO&IO&O", &kind, as_strings, &model->tokens, &model->unknown_id,
                          as_table, &model->fallback_ids, &rest))
        return 0;
    switch (model->kind = (ModelKind)kind) {
    case BPE: return as_bpe(rest, &model->bpe);
    case WORD_PIECE:
        return PyArg_ParseTuple(rest, "O&n", as_padded, &model->prefix, &model->longest_word);
    case UNIGRAM:
        return PyArg_ParseTuple(rest, "O&d", as_table, &model->scores, &model->unknown_score);
    default: return 1;
    }
}

int as_program(PyObject *tables, Program *program) {
    return PyArg_ParseTuple(tables, "O&nO&O&O&O&O&O&", as_ops, program, &program->normalizer_ops,
                            as_flag, &program->needs_origins, as_flag, &program->drops_pieces,
                            as_finder, &program->raw, as_finder, &program->normalized, as_table,
                            &program->char_kinds, as_model, &program->model);
}
