/* The Python functions that wrap merges.h. */
#include "py.h"

#include "merges.h"

static PyObject *finish(Merging *merging, Status status) {
    PyObject *ids = status == DONE       ? column_of(&merging->ids)
                    : status == DECLINED ? Py_NewRef(Py_None)
                                         : PyErr_NoMemory();
    merging_free(merging);
    return ids;
}

static Bytes viewed(const Py_buffer *view) { return (Bytes){view->buf, (size_t)view->len}; }

static PyObject *listed_merges(PyObject *module, PyObject *arguments) {
    (void)module;
    Py_buffer vocabulary, merges;
    Py_ssize_t count;
    if (!PyArg_ParseTuple(arguments, "y*ny*", &vocabulary, &count, &merges)) return NULL;
    Merging merging = {0};
    PyThreadState *released = PyEval_SaveThread();
    Status status = merges_listed(&merging, viewed(&vocabulary), (size_t)count, viewed(&merges));
    PyEval_RestoreThread(released);
    PyBuffer_Release(&vocabulary);
    PyBuffer_Release(&merges);
    return finish(&merging, status);
}

static PyObject *possible_merges(PyObject *module, PyObject *arguments) {
    (void)module;
    Strings tokens;
    const uint32_t *ids, *ranks = NULL;
    if (!PyArg_ParseTuple(arguments, "O&O&O&", as_strings, &tokens, as_table, &ids, as_table,
                          &ranks))
        return NULL;
    Merging merging = {0};
    PyThreadState *released = PyEval_SaveThread();
    Status status = merges_possible(&merging, tokens, ids, ranks);
    PyEval_RestoreThread(released);
    return finish(&merging, status);
}

/* Returns a list with the left and right token of each merge. */
static PyObject *merge_pairs(PyObject *module, PyObject *arguments) {
    (void)module;
    PyObject *tokens;
    Py_buffer view;
    if (!PyArg_ParseTuple(arguments, "O!y*", &PyList_Type, &tokens, &view)) return NULL;
    const int32_t(*merges)[3] = view.buf;
    Py_ssize_t count = view.len / (Py_ssize_t)sizeof *merges;
    PyObject *pairs = PyList_New(count);
    for (Py_ssize_t i = 0; pairs && i < count; i++) {
        PyObject *left = PyList_GetItem(tokens, merges[i][0]);
        PyObject *right = PyList_GetItem(tokens, merges[i][1]);
        PyObject *pair = left && right ? PyTuple_Pack(2, left, right) : NULL;
        /* A tuple of strings cannot be in a cycle. Letting the garbage collector find that out
         * would double the time. */
        if (pair) PyObject_GC_UnTrack(pair);
        if (!pair || PyList_SetItem(pairs, i, pair)) Py_CLEAR(pairs);
    }
    PyBuffer_Release(&view);
    return pairs;
}

static PyMethodDef functions[] = {
    {"merge_pairs", merge_pairs, METH_VARARGS, NULL},
    {"listed_merges", listed_merges, METH_VARARGS, NULL},
    {"possible_merges", possible_merges, METH_VARARGS, NULL},
    {0},
};

bool add_merges(PyObject *module) { return !PyModule_AddFunctions(module, functions); }
