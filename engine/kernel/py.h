/* What the files that know of Python share. _kernel.pyi describes what they offer.
 *
 * Tables are trusted: they come from _pipeline/, and are borrowed for the Kernel's lifetime.
 * Text and columns are the callers', and are not. */
#pragma once

#define PY_SSIZE_T_CLEAN
/* That macro asks for these. From Python 3.13 the headers ignore it, and what they build would then
 * fail on the 3.11 and 3.12 that its tag promises. */
#define PyArg_ParseTuple _PyArg_ParseTuple_SizeT
#define Py_BuildValue _Py_BuildValue_SizeT
#define PyObject_CallFunction _PyObject_CallFunction_SizeT
#define PyObject_CallMethod _PyObject_CallMethod_SizeT
#include <Python.h>

#include "bpe.h"
#include "decode.h"

/* The zeros that end each string of bytes that is read in blocks. */
#define PADDING 16

/* py_tables.c: converters for the "O&" format. */
int as_table(PyObject *bytes, const void **table);
int as_strings(PyObject *pair, Strings *strings);
int as_ids(PyObject *bytes, Ids *ids);
int as_program(PyObject *tables, Program *program);

static inline PyObject *wrong_arguments(void) {
    return PyErr_Format(PyExc_TypeError, "wrong arguments");
}

/* Each adds what its file offers, and returns false if it has raised. */
bool add_kernel(PyObject *module), add_loops(PyObject *module), add_merges(PyObject *module),
    add_decoding(PyObject *module), add_streams(PyObject *module), add_vocabulary(PyObject *module),
    add_templates(PyObject *module);
/* The type lives as long as the module. */
PyTypeObject *add_type(PyObject *module, PyType_Spec *spec);
/* The last step of deallocating an instance of such a type. */
void free_object(PyObject *self);

/* Empty for NULL, and for anything but a bytes object. */
static inline Bytes bytes_of(PyObject *value) {
    if (!value || !PyBytes_Check(value)) return (Bytes){0};
    return (Bytes){(uint8_t *)PyBytes_AsString(value), (size_t)PyBytes_Size(value)};
}

static inline PyObject *str_of(Bytes utf8) {
    return PyUnicode_DecodeUTF8(utf8.at ? (const char *)utf8.at : "", (Py_ssize_t)utf8.size, NULL);
}

/* py_decode.c: the table of a ByteTable, or NULL if it has raised. */
const ByteTable *table_of(PyObject *object);
/* As `str_of`, for what an id released. The table must be a ByteTable's. */
PyObject *released_str(const ByteTable *table, int32_t id, Bytes text);

/* py_loops.c: a new array("i"), and a new instance of a subclass of it. */
PyObject *column_of(const Buffer *buffer), *column_as(PyObject *type, const Buffer *buffer);
