/* The declarations that the files which use Python share. _kernel.pyi documents what they export.
 *
 * Tables are trusted, since they come from _pipeline/, and the Kernel borrows them for its whole
 * life. Text and columns come from callers, and are not trusted. */
#pragma once

#define PY_SSIZE_T_CLEAN
/* PY_SSIZE_T_CLEAN should select these four functions, but from Python 3.13 the headers ignore it.
 * Without these lines, a module built there would fail on 3.11 and 3.12, which its abi3 tag
 * promises to support. */
#define PyArg_ParseTuple _PyArg_ParseTuple_SizeT
#define Py_BuildValue _Py_BuildValue_SizeT
#define PyObject_CallFunction _PyObject_CallFunction_SizeT
#define PyObject_CallMethod _PyObject_CallMethod_SizeT
#include <Python.h>

#include "bpe.h"
#include "decode.h"

/* The number of zeros that follow each byte string that is read in blocks. */
#define PADDING 16

/* py_tables.c: converters for the "O&" format. */
int as_table(PyObject *bytes, const void **table);
int as_strings(PyObject *pair, Strings *strings);
int as_ids(PyObject *bytes, Ids *ids);
int as_program(PyObject *tables, Program *program);

static inline PyObject *wrong_arguments(void) {
    return PyErr_Format(PyExc_TypeError, "wrong arguments");
}

/* Each adds its file's types and functions to the module, and returns false if it has raised. */
bool add_kernel(PyObject *module), add_loops(PyObject *module), add_merges(PyObject *module),
    add_decoding(PyObject *module), add_streams(PyObject *module), add_vocabulary(PyObject *module),
    add_templates(PyObject *module);
/* Adds a type to the module. The returned reference is borrowed, and lasts as long as the
 * module. */
PyTypeObject *add_type(PyObject *module, PyType_Spec *spec);
/* Frees an instance of such a type. This is the last step of its deallocator. */
void free_object(PyObject *self);

/* Returns a bytes object's content, or an empty Bytes for NULL and for any other object. */
static inline Bytes bytes_of(PyObject *value) {
    if (!value || !PyBytes_Check(value)) return (Bytes){0};
    return (Bytes){(uint8_t *)PyBytes_AsString(value), (size_t)PyBytes_Size(value)};
}

static inline PyObject *str_of(Bytes utf8) {
    return PyUnicode_DecodeUTF8(utf8.at ? (const char *)utf8.at : "", (Py_ssize_t)utf8.size, NULL);
}

/* py_decode.c: returns the table of a ByteTable object, or NULL if it has raised. */
const ByteTable *table_of(PyObject *object);
/* Does what `str_of` does, for the text that an id released. `table` must come from `table_of`. */
PyObject *released_str(const ByteTable *table, int32_t id, Bytes text);

/* py_loops.c: these copy a buffer into a new array("i"), or into a new instance of a subclass. */
PyObject *column_of(const Buffer *buffer), *column_as(PyObject *type, const Buffer *buffer);
