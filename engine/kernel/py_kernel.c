/* The Python type Kernel, which holds a Program and has the methods that encode with it. */
#include "py.h"

/* For a text of fewer bytes than this, releasing the GIL costs more than it gains. */
#define LONG_TEXT (16 << 10)
#define LARGEST_KEPT_BUFFER (1 << 20)
/* The nanoseconds of work that a short text may take before the first report to Python. */
#define FIRST_CREDIT 50000

typedef struct {
    PyObject_HEAD
    Program program;
    PyObject *arguments, *ask, *settle;
    /* The Works that no call is using, as a linked list. The GIL guards these two fields. */
    Work *idle;
    Py_ssize_t works_to_keep; /* how many more new Works may be kept after their call */
} Kernel;

typedef struct {
    Kernel *kernel;
    PyThreadState *released; /* not NULL while the GIL is released */
} Caller;

/* One call's arguments. Those from `before` on may be NULL. */
typedef struct {
    Mode mode;
    bool is_batch;
    PyObject *input, *plain;
    PyObject *before, *after; /* the ids to put around each text's, as bytes */
    PyObject *type;           /* the subclass of array to return */
    size_t segment_bytes;     /* the size of the segment cache, or 0 to use none */
    const Py_buffer *packed;  /* in place of `input`: UTF-8 texts, and where each starts and ends */
} Request;

static PyObject *kernel_new(PyTypeObject *type, PyObject *arguments, PyObject *keywords) {
    (void)keywords;
    Kernel *self = (Kernel *)PyType_GenericAlloc(type, 0);
    if (!self) return NULL;
    self->arguments = Py_NewRef(arguments);
    if (PyArg_ParseTuple(arguments, "O&OOn", as_program, &self->program, &self->ask, &self->settle,
                         &self->works_to_keep)) {
        Work work = {.credit = SIZE_MAX};
        PyThreadState *released = PyEval_SaveThread();
        Status status = program_build(&work, &self->program);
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
    Py_XDECREF(self->arguments);
    free_object((PyObject *)self);
}

/* Calls back to Python. `fail` must not be called until the result has been released, and the GIL
 * is back in the state that it was in before the callback. */

static void ask_python(Work *work, const Op *op, const uint8_t *bytes, size_t size, Buffer *out) {
    Caller *caller = work->caller;
    if (caller->released) PyEval_RestoreThread(caller->released);
    Py_ssize_t index = op ? op - work->program->ops : -1;
    PyObject *answer =
        PyObject_CallFunction(caller->kernel->ask, "ny#", index, bytes, (Py_ssize_t)size);
    Status status = answer ? OUT_OF_MEMORY : RAISED;
    if (answer && buffer_reserve(out, (size = (size_t)PyBytes_Size(answer)) + SLACK)) {
        memcpy(out->data, PyBytes_AsString(answer), out->size = size);
        status = DONE;
    }
    Py_XDECREF(answer);
    if (caller->released) caller->released = PyEval_SaveThread();
    if (status != DONE) fail(&work->escape, status);
}

/* Reports the work so far to Python, and gets new credit. The caller must hold the GIL. Python runs
 * any pending signal handlers when it enters the function, which is how Ctrl-C works. */
static bool renew_credit(Kernel *self, Work *work) {
    PyObject *credit = PyObject_CallFunction(self->settle, "n", (Py_ssize_t)work->owed);
    if (!credit) return false;
    work->owed = 0;
    work->credit = PyLong_AsSize_t(credit);
    Py_DECREF(credit);
    return true;
}

static void settle_with_python(Work *work) {
    Caller *caller = work->caller;
    if (caller->released) PyEval_RestoreThread(caller->released);
    bool goes_on = renew_credit(caller->kernel, work);
    if (caller->released) caller->released = PyEval_SaveThread();
    if (!goes_on) fail(&work->escape, RAISED);
}

/* Results. */

/* Returns the recorded strings as a dict by token index or, in WORDS mode, as a list. */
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

/* Returns a tuple of the columns, followed by the recorded strings if `spelt` is set. */
static PyObject *tuple_of(const Work *work, const Buffer *const *columns, Py_ssize_t count,
                          bool spelt) {
    PyObject *result = PyTuple_New(count + spelt);
    for (Py_ssize_t i = 0; result && i < count + spelt; i++) {
        PyObject *item = i < count ? column_of(columns[i]) : spellings_of(work);
        if (!item || PyTuple_SetItem(result, i, item)) Py_CLEAR(result);
    }
    return result;
}

static PyObject *result_of(const Work *work, Status status, const Request *request) {
    if (status == RAISED) return NULL;
    if (status == OUT_OF_MEMORY) return PyErr_NoMemory();
    if (status == DECLINED) Py_RETURN_NONE;
    if (request->is_batch)
        return tuple_of(work, (const Buffer *[]){&work->ids, &work->lengths}, 2, false);
    if (request->type) return column_as(request->type, &work->ids);
    if (work->mode == IDS) return column_of(&work->ids);
    if (work->mode == WORDS) return spellings_of(work);
    const Buffer *columns[] = {&work->ids, &work->starts, &work->ends, &work->words};
    return tuple_of(work, columns, COUNT(columns), true);
}

/* Encoding. */

static Status take_stretch(Work *work, PyObject *text) {
    /* PyUnicode_AsUTF8 is avoided, because it would leave a cached copy on the caller's string. */
    PyObject *utf8 = PyUnicode_AsUTF8String(text);
    if (!utf8) {
        bool is_memory = PyErr_ExceptionMatches(PyExc_MemoryError);
        PyErr_Clear();
        return is_memory ? OUT_OF_MEMORY : DECLINED;
    }
    size_t size = (size_t)PyBytes_Size(utf8), end = work->texts.size + size;
    bool fits = end <= INT32_MAX && buffer_reserve(&work->texts, end + SLACK);
    if (fits) memcpy(work->texts.data + work->texts.size, PyBytes_AsString(utf8), size);
    work->texts.size += fits ? size : 0;
    Py_DECREF(utf8);
    return fits ? DONE : OUT_OF_MEMORY;
}

/* Appends a str's UTF-8 to the input. A huge text is converted in stretches, so the temporary copy
 * stays small. */
static Status take_text(Work *work, PyObject *text) {
    if (!PyUnicode_Check(text)) return DECLINED;
    Py_ssize_t length = PyUnicode_GetLength(text);
    if (length <= STRETCH) return take_stretch(work, text);
    /* Reserve the smallest size that the text can have, so that the buffer seldom moves. */
    if (!buffer_reserve(&work->texts, work->texts.size + (size_t)length + SLACK))
        return OUT_OF_MEMORY;
    Status status = DONE;
    for (Py_ssize_t at = 0; at < length && status == DONE; at += STRETCH) {
        PyObject *stretch =
            PyErr_CheckSignals() ? NULL : PyUnicode_Substring(text, at, at + STRETCH);
        status = stretch ? take_stretch(work, stretch) : RAISED;
        Py_XDECREF(stretch);
    }
    return status;
}

/* Copies a text or a tuple of texts. The copy has slack after it, and can be read without the
 * GIL. */
static Status take_texts(Work *work, PyObject *input, bool is_batch) {
    size_t count = is_batch ? (size_t)PyTuple_Size(input) : 1;
    work->texts.size = 0;
    if (!buffer_reserve(&work->text_offsets, (count + 1) * sizeof(uint32_t))) return OUT_OF_MEMORY;
    work->text_offsets.size = (count + 1) * sizeof(uint32_t);
    uint32_t *offsets = (uint32_t *)work->text_offsets.data;
    offsets[0] = 0;
    Status status = DONE;
    for (size_t i = 0; i < count && status == DONE; i++) {
        status = take_text(work, is_batch ? PyTuple_GetItem(input, (Py_ssize_t)i) : input);
        offsets[i + 1] = (uint32_t)work->texts.size;
    }
    return status;
}

/* Copies texts that are concatenated, as in an Arrow array. Invalid offsets decline the call. */
static Status take_packed(Work *work, const Py_buffer *utf8, const Py_buffer *offsets) {
    size_t size = (size_t)offsets->len, count = size / sizeof(uint32_t);
    if (!count || size % sizeof(uint32_t)) return DECLINED;
    if (!buffer_reserve(&work->text_offsets, size)) return OUT_OF_MEMORY;
    uint32_t *own = memcpy(work->text_offsets.data, offsets->buf, work->text_offsets.size = size);
    uint32_t first = own[0], end = first;
    for (size_t i = 0; i < count; i++) {
        if (own[i] < end || own[i] > INT32_MAX || (Py_ssize_t)own[i] > utf8->len) return DECLINED;
        end = own[i];
        own[i] -= first;
    }
    work->texts.size = 0;
    if (!buffer_reserve(&work->texts, (size_t)(end - first) + SLACK)) return OUT_OF_MEMORY;
    work->texts.size = end - first;
    if (end > first) memcpy(work->texts.data, (const char *)utf8->buf + first, end - first);
    return DONE;
}

static Status run(Kernel *self, Work *work) {
    bool is_long = work->texts.size >= LONG_TEXT;
    work->owed = 0;
    work->credit = FIRST_CREDIT;
    /* Getting credit now is cheaper than taking the GIL back for it later. */
    if (is_long && !renew_credit(self, work)) return RAISED;
    Caller caller = {self, is_long ? PyEval_SaveThread() : NULL};
    work->program = &self->program;
    work->ask = ask_python;
    work->settle = settle_with_python;
    work->caller = &caller;
    Status status = work_encode(work);
    if (caller.released) PyEval_RestoreThread(caller.released);
    return status;
}

static Work *borrow_work(Kernel *self) {
    Work *work = self->idle;
    if (work)
        self->idle = work->next_idle;
    else if ((work = calloc(1, sizeof *work)))
        work->is_passing = self->works_to_keep-- <= 0;
    return work;
}

static void return_work(Kernel *self, Work *work) {
    if (work->is_passing) return work_free(work), free(work);
    work_trim(work, LARGEST_KEPT_BUFFER);
    work->next_idle = self->idle;
    self->idle = work;
}

static PyObject *encode(PyObject *kernel, Request request) {
    Kernel *self = (Kernel *)kernel;
    Work *work = borrow_work(self);
    if (!work) return PyErr_NoMemory();

    Bytes spans = bytes_of(request.plain);
    work->mode = request.mode;
    work->plain = (Plain){request.plain == Py_True, (const uint32_t *)spans.at,
                          spans.size / (2 * sizeof(uint32_t))};
    work->segment_bytes = request.segment_bytes;
    work->before = bytes_of(request.before);
    work->after = bytes_of(request.after);
    Status status = request.packed ? take_packed(work, &request.packed[0], &request.packed[1])
                                   : take_texts(work, request.input, request.is_batch);
    PyObject *result = result_of(work, status == DONE ? run(self, work) : status, &request);
    return_work(self, work);
    return result;
}

static PyObject *encode_one(PyObject *self, PyObject *const *given, Py_ssize_t count, Mode mode) {
    if (count != 2) return wrong_arguments();
    return encode(self, (Request){.mode = mode, .input = given[0], .plain = given[1]});
}

static PyObject *ids(PyObject *self, PyObject *const *given, Py_ssize_t count) {
    return encode_one(self, given, count, IDS);
}

static PyObject *cached_ids(PyObject *self, PyObject *const *given, Py_ssize_t count) {
    if (count != 3) return wrong_arguments();
    size_t size = PyLong_AsSize_t(given[2]);
    if (PyErr_Occurred()) return NULL;
    return encode(self, (Request){IDS, false, given[0], given[1], .segment_bytes = size});
}

static PyObject *wrapped_ids(PyObject *self, PyObject *const *given, Py_ssize_t count) {
    if (count != 5) return wrong_arguments();
    return encode(self, (Request){IDS, false, given[4], given[1], given[2], given[3],
                                  .type = given[0]});
}

static PyObject *flat_ids(PyObject *self, PyObject *const *given, Py_ssize_t count) {
    if (count != 4 || !PyTuple_Check(given[0])) return wrong_arguments();
    return encode(self, (Request){IDS, true, given[0], given[1], given[2], .after = given[3]});
}

static PyObject *packed_ids(PyObject *self, PyObject *const *given, Py_ssize_t count) {
    if (count != 5) return wrong_arguments();
    Py_buffer views[2];
    if (PyObject_GetBuffer(given[0], &views[0], PyBUF_SIMPLE)) return NULL;
    PyObject *result = NULL;
    if (!PyObject_GetBuffer(given[1], &views[1], PyBUF_SIMPLE)) {
        Request request = {IDS, true, NULL, given[2], given[3], given[4], .packed = views};
        result = encode(self, request);
        PyBuffer_Release(&views[1]);
    }
    PyBuffer_Release(&views[0]);
    return result;
}

static PyObject *tokens(PyObject *self, PyObject *const *given, Py_ssize_t count) {
    return encode_one(self, given, count, ALIGNED);
}

static PyObject *words(PyObject *self, PyObject *const *given, Py_ssize_t count) {
    return encode_one(self, given, count, WORDS);
}

#define METHOD(name) {#name, (PyCFunction)(void (*)(void))name, METH_FASTCALL, NULL}

static PyMethodDef methods[] = {
    METHOD(ids),
    METHOD(cached_ids),
    METHOD(wrapped_ids),
    METHOD(flat_ids),
    METHOD(packed_ids),
    METHOD(tokens),
    METHOD(words),
    {0},
};

static PyType_Slot slots[] = {
    {Py_tp_new, kernel_new},
    {Py_tp_dealloc, kernel_dealloc},
    {Py_tp_methods, methods},
    {0},
};

bool add_kernel(PyObject *module) {
    PyType_Spec spec = {"tokenwire.engine._kernel.Kernel", sizeof(Kernel), 0, Py_TPFLAGS_DEFAULT,
                        slots};
    return add_type(module, &spec);
}
