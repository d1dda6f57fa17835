/* Defines the module tokenwire.engine._kernel. Only this file and the py_*.c files use Python.
 *
 * To learn the kernel, read program.h for the tables, work.h for the state of a call, and encode.c
 * for the steps of encoding. Decoding starts in decode.h, and streams in stream.h. */
#include "py.h"
#include "stream.h"

PyTypeObject *add_type(PyObject *module, PyType_Spec *spec) {
    PyTypeObject *type = (PyTypeObject *)PyType_FromSpec(spec);
    bool is_added = type && !PyModule_AddType(module, type);
    Py_XDECREF((PyObject *)type);
    return is_added ? type : NULL;
}

void free_object(PyObject *self) {
    PyTypeObject *type = Py_TYPE(self);
    ((freefunc)PyType_GetSlot(type, Py_tp_free))(self);
    Py_DECREF(type);
}

static PyObject *use_vectors(PyObject *module, PyObject *wanted) {
    (void)module;
    return PyBool_FromLong(scanner_choose(wanted == Py_True));
}

static PyMethodDef functions[] = {{"use_vectors", use_vectors, METH_O, NULL}, {0}};

/* The constants that Python needs to make tables. Exporting them keeps each number in one place. */
#define CONSTANT(name) {#name, name}

static const struct {
    const char *name;
    long value;
} constants[] = {
    // clang-format off
    CONSTANT(TABLE_VERSION), CONSTANT(PADDING), CONSTANT(NO_ID),
    CONSTANT(NO_RANK), CONSTANT(ID_MASK),
    CONSTANT(CUT), CONSTANT(DROP), CONSTANT(CONTINUATION_CLASS),
    CONSTANT(CHAR_MAP), CONSTANT(NORMAL_FORM), CONSTANT(CHARSMAP),
    CONSTANT(REPLACE), CONSTANT(PREFIX), CONSTANT(SPLIT), CONSTANT(SPELL),
    CONSTANT(ASKED_REPLACE), CONSTANT(ASKED_SPLIT), CONSTANT(END_OF_PIECE),
    CONSTANT(HAS_CONTRACTIONS), CONSTANT(IS_LIKE_LLAMA3), CONSTANT(GROUPS_DIGITS),
    CONSTANT(CUTS_AT_CAPITALS), CONSTANT(ATTACHES_SLASHES), CONSTANT(ISOLATES_DIGITS),
    CONSTANT(BINDS_PREVIOUS), CONSTANT(BINDS_NEXT), CONSTANT(PADDED), CONSTANT(NEW_GRAPHEME),
    CONSTANT(SPECIAL), CONSTANT(SINGLE_WORD), CONSTANT(LSTRIP), CONSTANT(RSTRIP),
    CONSTANT(IS_SPACE), CONSTANT(IS_WORD),
    CONSTANT(BPE), CONSTANT(WORD_PIECE), CONSTANT(WORD_LEVEL), CONSTANT(UNIGRAM),
    CONSTANT(AS_TEXT), CONSTANT(AS_ALPHABET), CONSTANT(AS_BYTE_TOKENS),
    CONSTANT(IS_ABSENT), CONSTANT(IS_SPECIAL), CONSTANT(IS_VERBATIM),
    CONSTANT(WATCHES_STOPS), CONSTANT(KEEPS_TEXT), CONSTANT(TRIMS_END), CONSTANT(ESCAPES_TEXT),
    CONSTANT(IS_SILENT), CONSTANT(MATCHED_START),
    // clang-format on
};

static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "_kernel", .m_size = -1,
                                 .m_methods = functions};

PyMODINIT_FUNC PyInit__kernel(void) {
    scanner_choose(true);
    PyObject *module = PyModule_Create(&definition);
    bool (*const parts[])(PyObject *) = {add_kernel,  add_loops,      add_merges,   add_decoding,
                                         add_streams, add_vocabulary, add_templates};
    for (size_t i = 0; module && i < COUNT(parts); i++)
        if (!parts[i](module)) Py_CLEAR(module);
    for (size_t i = 0; module && i < COUNT(constants); i++)
        if (PyModule_AddIntConstant(module, constants[i].name, constants[i].value))
            Py_CLEAR(module);
    return module;
}
