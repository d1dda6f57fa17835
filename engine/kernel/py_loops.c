/* The Python functions that wrap columns.c. _encoding/loops.py documents them. */
#include "py.h"

static PyObject *one_zero; /* array("i", [0]) */
static PyObject *typecode; /* "i" */

/* Returns a new array("i") of `count` zeros, and points `items` at them. */
static PyObject *new_column(size_t count, int32_t **items) {
    PyObject *column = PySequence_Repeat(one_zero, (Py_ssize_t)count);
    Py_buffer view;
    if (column && PyObject_GetBuffer(column, &view, PyBUF_WRITABLE)) Py_CLEAR(column);
    if (!column) return NULL;
    *items = view.buf;
    PyBuffer_Release(&view);
    return column;
}

PyObject *column_of(const Buffer *buffer) {
    int32_t *items;
    PyObject *column = new_column(value_count(buffer), &items);
    if (column && PyErr_CheckSignals()) Py_CLEAR(column); /* A huge array is slow to make. */
    if (column && buffer->size) memcpy(items, buffer->data, buffer->size);
    return column;
}

/* The array's constructor is quicker for small arrays, but it takes bytes and so copies twice. */
#define MOST_TO_COPY_TWICE 4096

PyObject *column_as(PyObject *type, const Buffer *buffer) {
    char *data = (char *)buffer->data;
    Py_ssize_t size = (Py_ssize_t)buffer->size;
    bool is_small = size <= MOST_TO_COPY_TWICE;
    PyObject *items = is_small ? PyBytes_FromStringAndSize(data, size)
                               : PyMemoryView_FromMemory(data, size, PyBUF_READ);
    if (!items) return NULL;
    PyObject *column = PyObject_CallFunctionObjArgs(type, typecode, is_small ? items : NULL, NULL);
    if (column && !is_small) {
        PyObject *done = PyObject_CallMethod(column, "frombytes", "O", items);
        if (!done) Py_CLEAR(column);
        Py_XDECREF(done);
    }
    Py_DECREF(items);
    return column;
}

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

static PyObject *select_flagged(PyObject *module, PyObject *arguments) {
    (void)module;
    Py_buffer flags, values;
    if (!PyArg_ParseTuple(arguments, "y*y*", &flags, &values)) return NULL;
    size_t size = (size_t)flags.len, count = count_of(&values);
    int32_t *items;
    PyObject *out = new_column(column_select(flags.buf, size, values.buf, count, NULL), &items);
    if (out) column_select(flags.buf, size, values.buf, count, items);
    PyBuffer_Release(&flags);
    PyBuffer_Release(&values);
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
    size_t count = count_of(&values), room = (count + 1) * DECIMAL_SIZE;
    PyObject *out = PyByteArray_FromStringAndSize(NULL, (Py_ssize_t)room);
    size_t size = out ? column_decimals(values.buf, count, PyByteArray_AsString(out)) : 0;
    if (out && PyByteArray_Resize(out, (Py_ssize_t)size)) Py_CLEAR(out);
    PyBuffer_Release(&values);
    return out;
}

static PyMethodDef functions[] = {
    {"gather", gather, METH_VARARGS, NULL},       {"select", select_flagged, METH_VARARGS, NULL},
    {"positions", positions, METH_VARARGS, NULL}, {"trim", trim, METH_VARARGS, NULL},
    {"decimals", decimals, METH_O, NULL},         {0},
};

bool add_loops(PyObject *module) {
    PyObject *arrays = PyImport_ImportModule("array");
    one_zero = arrays ? PyObject_CallMethod(arrays, "array", "s[i]", "i", 0) : NULL;
    Py_XDECREF(arrays);
    typecode = one_zero ? PyUnicode_FromString("i") : NULL;
    return typecode && !PyModule_AddFunctions(module, functions);
}
