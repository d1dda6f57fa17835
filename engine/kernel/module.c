/* The only file that knows of Python. _kernel.pyi describes what it offers.
 *
 * Tables are trusted: they come from _pipeline/, and are borrowed for the Kernel's lifetime.
 * Text and columns are the callers', and are not. */
#define PY_SSIZE_T_CLEAN
/* That macro asks for these. From Python 3.13 the headers ignore it, and what they build would then
 * fail on the 3.11 and 3.12 that its tag promises. */
#define PyArg_ParseTuple _PyArg_ParseTuple_SizeT
#define PyObject_CallFunction _PyObject_CallFunction_SizeT
#define PyObject_CallMethod _PyObject_CallMethod_SizeT
#include <Python.h>

#include <stdlib.h>

#include "bpe.h"

/* Below this many bytes, giving up the GIL costs more than it frees. */
#define LONG_TEXT (16 << 10)
#define LARGEST_KEPT_BUFFER (1 << 20)
/* The zeros that end each string of bytes that is read in blocks. */
#define PADDING 16

static PyObject *one_zero; /* array("i", [0]) */

typedef struct {
    PyObject_HEAD
    Program program;
    PyObject *tables, *ask;
    Work *idle; /* guarded by the GIL */
} Kernel;

typedef struct {
    PyObject *ask;
    PyThreadState *released; /* while the GIL is not held */
} Caller;

/* Reading tables. Each is a converter for the "O&" format. */

static int as_table(PyObject *bytes, const void **table) {
    return bytes == Py_None || (*table = PyBytes_AsString(bytes)) != NULL;
}

static int as_strings(PyObject *pair, Strings *strings) {
    Py_ssize_t size;
    if (!PyArg_ParseTuple(pair, "O&y#", as_table, &strings->bytes, &strings->offsets, &size))
        return 0;
    strings->count = (size_t)size / sizeof(uint32_t) - 1;
    return 1;
}

static int as_machine(PyObject *tables, Machine *machine) {
    return PyArg_ParseTuple(tables, "O&O&O&", as_table, &machine->classes, as_table,
                            &machine->backward, as_table, &machine->forward);
}

static int as_finder(PyObject *tables, Finder *finder) {
    return PyArg_ParseTuple(tables, "O&O&O&", as_strings, &finder->texts, as_table, &finder->ids,
                            as_table, &finder->options);
}

static int as_op(PyObject *tables, Op *op) {
    int kind, unless_present = 0, first_only = 0, parsed = 0;
    Py_ssize_t size = PADDING;
    PyObject *rest;
    if (!PyArg_ParseTuple(tables, "iO", &kind, &rest)) return 0;
    switch (op->kind = (OpKind)kind) {
    case REWRITE:
        parsed = PyArg_ParseTuple(rest, "O&O&", as_table, &op->traits, as_strings,
                                  &op->replacements);
        break;
    case REPLACE:
        parsed = PyArg_ParseTuple(rest, "O&y#", as_machine, &op->machine, &op->content, &size);
        break;
    case PREFIX:
        parsed =
            PyArg_ParseTuple(rest, "y#pp", &op->content, &size, &unless_present, &first_only);
        break;
    case SPLIT: parsed = as_machine(rest, &op->machine); break;
    case SPELL: parsed = PyArg_ParseTuple(rest, "O&", as_strings, &op->replacements); break;
    case ASKED_REPLACE:
    case ASKED_SPLIT: parsed = PyArg_ParseTuple(rest, "|y#", &op->content, &size); break;
    }
    op->content_size = (size_t)size - PADDING;
    op->unless_present = unless_present;
    op->first_only = first_only;
    return parsed;
}

static int as_ops(PyObject *ops, Program *program) {
    program->op_count = (size_t)PyTuple_Size(ops);
    if (!(program->ops = calloc(program->op_count + 1, sizeof(Op))))
        return !!PyErr_NoMemory();
    for (size_t i = 0; i < program->op_count; i++)
        if (!as_op(PyTuple_GetItem(ops, (Py_ssize_t)i), &program->ops[i])) return 0;
    return 1;
}

static int as_bpe(PyObject *tables, Bpe *bpe) {
    int by_byte, has_affixes, is_complete, ignore_merges;
    Py_ssize_t symbols_size, merges_size;
    if (!PyArg_ParseTuple(tables, "y#y#pppp", &bpe->symbol_ids, &symbols_size, &bpe->merges,
                          &merges_size, &by_byte, &has_affixes, &is_complete, &ignore_merges))
        return 0;
    bpe->symbol_count = (size_t)symbols_size / sizeof(uint32_t) / (has_affixes ? 4 : 1);
    bpe->merge_count = (size_t)merges_size / (3 * sizeof(uint32_t));
    bpe->by_byte = by_byte;
    bpe->has_affixes = has_affixes;
    bpe->is_complete = is_complete;
    bpe->ignore_merges = ignore_merges;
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
        return PyArg_ParseTuple(rest, "y#n", &model->prefix, &model->prefix_size,
                                &model->longest_word);
    case UNIGRAM:
        return PyArg_ParseTuple(rest, "O&d", as_table, &model->scores, &model->unknown_score);
    default: return 1;
    }
}

static PyObject *kernel_new(PyTypeObject *type, PyObject *tables, PyObject *keywords) {
    (void)keywords;
    Kernel *self = (Kernel *)PyType_GenericAlloc(type, 0);
    if (!self) return NULL;
    self->tables = Py_NewRef(tables);
    Program *program = &self->program;
    int needs_origins, drops_pieces;
    if (PyArg_ParseTuple(tables, "O&nppO&O&O&O&O", as_ops, program, &program->normalizer_ops,
                         &needs_origins, &drops_pieces, as_finder, &program->raw, as_finder,
                         &program->normalized, as_table, &program->char_kinds, as_model,
                         &program->model, &self->ask)) {
        program->needs_origins = needs_origins;
        program->drops_pieces = drops_pieces;
        Work work = {0};
        PyThreadState *released = PyEval_SaveThread();
        Status status = program_build(&work, program);
        work_free(&work);
        PyEval_RestoreThread(released);
        if (status == DONE) return (PyObject *)self;
        PyErr_NoMemory();
    }
    Py_DECREF(self);
    return NULL;
}

static void kernel_dealloc(Kernel *self) {
    for (Work *work; (work = self->idle); free(work)) {
        self->idle = work->next_idle;
        work_free(work);
    }
    program_free(&self->program);
    Py_XDECREF(self->tables);
    PyTypeObject *type = Py_TYPE((PyObject *)self);
    PyObject_Free(self);
    Py_DECREF(type);
}

/* Encoding. */

static void ask_python(Work *work, const Op *op, const uint8_t *bytes, size_t size,
                       Buffer *out) {
    Caller *caller = work->caller;
    if (caller->released) PyEval_RestoreThread(caller->released);
    Py_ssize_t index = op ? op - work->program->ops : -1;
    PyObject *answer = PyObject_CallFunction(caller->ask, "ny#", index, bytes, (Py_ssize_t)size);
    Status status = answer ? OUT_OF_MEMORY : RAISED;
    /* Nothing may unwind while the GIL and the answer are held. */
    if (answer && buffer_reserve(out, (size = (size_t)PyBytes_Size(answer)) + SLACK)) {
        memcpy(out->data, PyBytes_AsString(answer), out->size = size);
        status = DONE;
    }
    Py_XDECREF(answer);
    if (caller->released) caller->released = PyEval_SaveThread();
    if (status != DONE) fail(&work->escape, status);
}

/* A new array("i"), and where its items are. */
static PyObject *new_column(size_t count, int32_t **items) {
    PyObject *column = PySequence_Repeat(one_zero, (Py_ssize_t)count);
    Py_buffer view;
    if (column && PyObject_GetBuffer(column, &view, PyBUF_WRITABLE)) Py_CLEAR(column);
    if (!column) return NULL;
    *items = view.buf;
    PyBuffer_Release(&view);
    return column;
}

static PyObject *column_of(const Buffer *buffer) {
    int32_t *items;
    PyObject *column = new_column(value_count(buffer), &items);
    if (column && buffer->size) memcpy(items, buffer->data, buffer->size);
    return column;
}

/* A dict by token index or, for WORDS, a list. */
static PyObject *spellings_of(const Work *work) {
    PyObject *result = work->mode == WORDS ? PyList_New(0) : PyDict_New();
    for (size_t at = 0; result && at < work->spellings.size;) {
        uint32_t head[2];
        memcpy(head, work->spellings.data + at, sizeof head);
        at += sizeof head + head[1];
        PyObject *index = PyLong_FromUnsignedLong(head[0]);
        PyObject *text =
            PyUnicode_FromStringAndSize((char *)work->spellings.data + at - head[1], head[1]);
        if (!index || !text ||
            (work->mode == WORDS ? PyList_Append(result, text)
                                 : PyDict_SetItem(result, index, text)))
            Py_CLEAR(result);
        Py_XDECREF(index);
        Py_XDECREF(text);
    }
    return result;
}

static PyObject *result_of(const Work *work, Status status) {
    if (status == RAISED) return NULL;
    if (status == OUT_OF_MEMORY) return PyErr_NoMemory();
    if (status == DECLINED) Py_RETURN_NONE;
    if (work->mode == IDS) return column_of(&work->ids);
    if (work->mode == WORDS) return spellings_of(work);
    const Buffer *columns[] = {&work->ids, &work->starts, &work->ends, &work->words};
    PyObject *result = PyTuple_New(5);
    for (Py_ssize_t i = 0; result && i < 5; i++) {
        PyObject *item = i < 4 ? column_of(columns[i]) : spellings_of(work);
        if (!item || PyTuple_SetItem(result, i, item)) Py_CLEAR(result);
    }
    return result;
}

static PyObject *encode(Kernel *self, PyObject *const *arguments, Py_ssize_t count, Mode mode) {
    if (count != 2) return PyErr_Format(PyExc_TypeError, "takes text and plain");
    Plain plain = {.all_special = arguments[1] == Py_True};
    if (PyBytes_Check(arguments[1])) {
        plain.spans = (const uint32_t *)PyBytes_AsString(arguments[1]);
        plain.span_count = (size_t)PyBytes_Size(arguments[1]) / (2 * sizeof(uint32_t));
    }
    /* Not PyUnicode_AsUTF8, which would leave a copy on the caller's string. */
    PyObject *utf8 = PyUnicode_AsUTF8String(arguments[0]);
    if (!utf8) {
        if (PyErr_ExceptionMatches(PyExc_MemoryError)) return NULL;
        PyErr_Clear();
        Py_RETURN_NONE;
    }
    Work *work = self->idle ? self->idle : calloc(1, sizeof(Work));
    if (!work) {
        Py_DECREF(utf8);
        return PyErr_NoMemory();
    }
    self->idle = work->next_idle;

    const uint8_t *bytes = (uint8_t *)PyBytes_AsString(utf8);
    size_t size = (size_t)PyBytes_Size(utf8);
    Caller caller = {self->ask, size < LONG_TEXT ? NULL : PyEval_SaveThread()};
    work->program = &self->program;
    work->mode = mode;
    work->plain = plain;
    work->ask = ask_python;
    work->caller = &caller;
    Status status = work_encode(work, bytes, size);
    if (caller.released) PyEval_RestoreThread(caller.released);
    Py_DECREF(utf8);

    PyObject *result = result_of(work, status);
    work_trim(work, LARGEST_KEPT_BUFFER);
    work->next_idle = self->idle;
    self->idle = work;
    return result;
}

static PyObject *kernel_ids(PyObject *self, PyObject *const *arguments, Py_ssize_t count) {
    return encode((Kernel *)self, arguments, count, IDS);
}

static PyObject *kernel_tokens(PyObject *self, PyObject *const *arguments, Py_ssize_t count) {
    return encode((Kernel *)self, arguments, count, ALIGNED);
}

static PyObject *kernel_words(PyObject *self, PyObject *const *arguments, Py_ssize_t count) {
    return encode((Kernel *)self, arguments, count, WORDS);
}

/* Columns. */

static size_t count_of(const Py_buffer *column) { return (size_t)column->len / sizeof(int32_t); }

static PyObject *gather(PyObject *module, PyObject *arguments) {
    (void)module;
    Py_buffer table, indexes;
    if (!PyArg_ParseTuple(arguments, "y*y*", &table, &indexes)) return NULL;
    int32_t *items;
    PyObject *out = new_column(count_of(&indexes), &items);
    if (out) column_gather(table.buf, count_of(&table), indexes.buf, count_of(&indexes), items);
    PyBuffer_Release(&table);
    PyBuffer_Release(&indexes);
    return out;
}

static PyObject *positions(PyObject *module, PyObject *arguments) {
    (void)module;
    PyObject *text, *utf8;
    int utf16;
    if (!PyArg_ParseTuple(arguments, "Up", &text, &utf16)) return NULL;
    if (!(utf8 = PyUnicode_AsUTF8String(text))) return NULL;
    int32_t *items;
    PyObject *out = new_column((size_t)PyUnicode_GetLength(text) + 1, &items);
    if (out)
        column_positions((uint8_t *)PyBytes_AsString(utf8), (size_t)PyBytes_Size(utf8), utf16,
                         items);
    Py_DECREF(utf8);
    return out;
}

static PyObject *trim(PyObject *module, PyObject *arguments) {
    (void)module;
    Py_buffer c[4];
    int keep_prefix_space;
    if (!PyArg_ParseTuple(arguments, "w*w*y*y*p", c, c + 1, c + 2, c + 3, &keep_prefix_space))
        return NULL;
    size_t count = SIZE_MAX;
    for (int i = 0; i < 4; i++) count = MIN(count, count_of(c + i));
    column_trim(c[0].buf, c[1].buf, c[2].buf, c[3].buf, count, keep_prefix_space);
    for (int i = 0; i < 4; i++) PyBuffer_Release(c + i);
    Py_RETURN_NONE;
}

static PyObject *decimals(PyObject *module, PyObject *column) {
    (void)module;
    Py_buffer values;
    if (PyObject_GetBuffer(column, &values, PyBUF_SIMPLE)) return NULL;
    char *text = malloc(count_of(&values) * DECIMAL_SIZE + 1);
    size_t size = text ? column_decimals(values.buf, count_of(&values), text) : 0;
    PyObject *out = text ? PyBytes_FromStringAndSize(text, (Py_ssize_t)size) : PyErr_NoMemory();
    free(text);
    PyBuffer_Release(&values);
    return out;
}

static PyObject *use_vectors(PyObject *module, PyObject *wanted) {
    (void)module;
    return PyBool_FromLong(scanner_choose(wanted == Py_True));
}

#define FAST(function) (PyCFunction)(void (*)(void)) function, METH_FASTCALL

static PyMethodDef kernel_methods[] = {
    {"ids", FAST(kernel_ids), NULL},
    {"tokens", FAST(kernel_tokens), NULL},
    {"words", FAST(kernel_words), NULL},
    {0},
};

static PyType_Slot kernel_slots[] = {
    {Py_tp_new, kernel_new},
    {Py_tp_dealloc, kernel_dealloc},
    {Py_tp_methods, kernel_methods},
    {0},
};

static PyType_Spec kernel_spec = {
    "tokenwire.engine._kernel.Kernel", sizeof(Kernel), 0, Py_TPFLAGS_DEFAULT, kernel_slots,
};

static PyMethodDef functions[] = {
    {"gather", gather, METH_VARARGS, NULL},
    {"positions", positions, METH_VARARGS, NULL},
    {"trim", trim, METH_VARARGS, NULL},
    {"decimals", decimals, METH_O, NULL},
    {"use_vectors", use_vectors, METH_O, NULL},
    {0},
};

/* All that the tables' makers must know, so that each number is written once. */
#define CONSTANT(name) {#name, name}

static const struct {
    const char *name;
    long value;
} constants[] = {
    // clang-format off
    CONSTANT(TABLE_VERSION), CONSTANT(PADDING), CONSTANT(NO_ID),
    CONSTANT(NO_RANK), CONSTANT(ID_MASK),
    CONSTANT(CUT), CONSTANT(DROP), CONSTANT(CONTINUATION_CLASS),
    CONSTANT(REWRITE), CONSTANT(REPLACE), CONSTANT(PREFIX), CONSTANT(SPLIT), CONSTANT(SPELL),
    CONSTANT(ASKED_REPLACE), CONSTANT(ASKED_SPLIT), CONSTANT(END_OF_PIECE),
    CONSTANT(CHANGED), CONSTANT(BINDS_PREVIOUS), CONSTANT(BINDS_NEXT),
    CONSTANT(SPECIAL), CONSTANT(SINGLE_WORD), CONSTANT(LSTRIP), CONSTANT(RSTRIP),
    CONSTANT(IS_SPACE), CONSTANT(IS_WORD),
    CONSTANT(BPE), CONSTANT(WORD_PIECE), CONSTANT(WORD_LEVEL), CONSTANT(UNIGRAM),
    // clang-format on
};

static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "_kernel", .m_size = -1,
                                 .m_methods = functions};

PyMODINIT_FUNC PyInit__kernel(void) {
    scanner_choose(true);
    PyObject *arrays = PyImport_ImportModule("array");
    one_zero = arrays ? PyObject_CallMethod(arrays, "array", "s[i]", "i", 0) : NULL;
    Py_XDECREF(arrays);
    if (!one_zero) return NULL;
    PyObject *module = PyModule_Create(&definition);
    PyObject *type = module ? PyType_FromSpec(&kernel_spec) : NULL;
    if (!type || PyModule_AddObjectRef(module, "Kernel", type)) Py_CLEAR(module);
    Py_XDECREF(type);
    for (size_t i = 0; module && i < COUNT(constants); i++)
        if (PyModule_AddIntConstant(module, constants[i].name, constants[i].value))
            Py_CLEAR(module);
    return module;
}
