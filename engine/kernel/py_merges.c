/* The functions of merges.h. */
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

static PyMethodDef functions[] = {
    {"listed_merges", listed_merges, METH_VARARGS, NULL},
    {"possible_merges", possible_merges, METH_VARARGS, NULL},
    {0},
};

bool add_merges(PyObject *module) { return !PyModule_AddFunctions(module, functions); }
