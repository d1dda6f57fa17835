/* The module. */
#include "py.h"

static PyObject *use_vectors(PyObject *module, PyObject *wanted) {
    (void)module;
    return PyBool_FromLong(scanner_choose(wanted == Py_True));
}

static PyMethodDef functions[] = {{"use_vectors", use_vectors, METH_O, NULL}, {0}};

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
    CONSTANT(CHAR_MAP), CONSTANT(NORMAL_FORM), CONSTANT(CHARSMAP),
    CONSTANT(REPLACE), CONSTANT(PREFIX), CONSTANT(SPLIT), CONSTANT(SPELL),
    CONSTANT(ASKED_REPLACE), CONSTANT(ASKED_SPLIT), CONSTANT(END_OF_PIECE),
    CONSTANT(BINDS_PREVIOUS), CONSTANT(BINDS_NEXT), CONSTANT(PADDED), CONSTANT(NEW_GRAPHEME),
    CONSTANT(SPECIAL), CONSTANT(SINGLE_WORD), CONSTANT(LSTRIP), CONSTANT(RSTRIP),
    CONSTANT(IS_SPACE), CONSTANT(IS_WORD),
    CONSTANT(BPE), CONSTANT(WORD_PIECE), CONSTANT(WORD_LEVEL), CONSTANT(UNIGRAM),
    // clang-format on
};

static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "_kernel", .m_size = -1,
                                 .m_methods = functions};

PyMODINIT_FUNC PyInit__kernel(void) {
    scanner_choose(true);
    if (!loops_prepare()) return NULL;
    PyObject *module = PyModule_Create(&definition);
    PyMethodDef *const more[] = {loop_functions, merge_functions};
    for (size_t i = 0; module && i < COUNT(more); i++)
        if (PyModule_AddFunctions(module, more[i])) Py_CLEAR(module);
    PyObject *type = module ? PyType_FromSpec(&kernel_spec) : NULL;
    if (!type || PyModule_AddObjectRef(module, "Kernel", type)) Py_CLEAR(module);
    Py_XDECREF(type);
    for (size_t i = 0; module && i < COUNT(constants); i++)
        if (PyModule_AddIntConstant(module, constants[i].name, constants[i].value))
            Py_CLEAR(module);
    return module;
}
