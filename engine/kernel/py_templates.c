/* The C versions of the functions in _template/jinja/steps.py, which documents them. */
#include "py.h"

static PyObject *look_up(PyObject *module, PyObject *const *given, Py_ssize_t count) {
    (void)module;
    if (count != 3 && count != 4) return wrong_arguments();
    PyObject *owner = given[0], *key = given[1], *ask = given[2];
    if (PyDict_CheckExact(owner)) {
        PyObject *value = PyDict_GetItemWithError(owner, key);
        if (value) return Py_NewRef(value);
        if (PyErr_Occurred()) return NULL;
        if (count == 4) return Py_NewRef(given[3]);
    }
    return PyObject_CallFunctionObjArgs(ask, owner, key, NULL);
}

static PyObject *take_texts(PyObject *module, PyObject *arguments) {
    (void)module;
    PyObject *texts, *text;
    Py_ssize_t most, extra, size = 0;
    if (!PyArg_ParseTuple(arguments, "Onn", &texts, &most, &extra)) return NULL;
    if (!(texts = PyObject_GetIter(texts))) return NULL;
    PyObject *taken = PyList_New(0);
    while (taken && size <= most && (text = PyIter_Next(texts))) {
        Py_ssize_t length = PyObject_Length(text);
        if (length < 0 || PyList_Append(taken, text)) Py_CLEAR(taken);
        size += length + extra;
        Py_DECREF(text);
    }
    if (PyErr_Occurred()) Py_CLEAR(taken);
    Py_DECREF(texts);
    return taken ? Py_BuildValue("Nn", taken, size) : NULL;
}

static PyMethodDef functions[] = {
    {"look_up", (PyCFunction)(void (*)(void))look_up, METH_FASTCALL, NULL},
    {"take_texts", take_texts, METH_VARARGS, NULL},
    {0},
};

bool add_templates(PyObject *module) { return !PyModule_AddFunctions(module, functions); }
