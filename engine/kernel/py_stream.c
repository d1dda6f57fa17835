/* The Python types Matcher and FastPath and the function `take_each`, which wrap stream.h.
 *
 * _decoding/fast_path.py documents them. */
#include "py.h"

#include <structmember.h>

#include "stream.h"

#define DIGEST_FACTOR 0x5851F42D4C957F2Dull
/* A step spends most of its time waiting for memory, so this many entries are prefetched at
 * once. */
#define GROUP 64

typedef struct {
    PyObject_HEAD
    Matcher matcher;
} PyMatcher;

typedef struct {
    PyObject_HEAD
    Py_ssize_t count;
    unsigned long long digest; /* of the ids so far, in order */
    bool is_batched;           /* whether `take_each` may take its ids */
    /* The arguments of `_attach` and `_hand_over`, which own everything that `stream` points to.
     * `handed` is NULL while Python has the stream. Neither can refer back to this object, so the
     * type needs no garbage collection. */
    PyObject *attached, *handed;
    Stream stream;
    PyObject *label; /* borrowed from `handed` */
} FastPath;

static PyTypeObject *matcher_type, *path_type;
/* The name "_step" is made once, since Python's method cache compares names by identity. */
static PyObject *step_name;

/* Matcher */

static PyObject *matcher_create(PyTypeObject *type, PyObject *strings, PyObject *keywords) {
    (void)keywords;
    size_t size = 0;
    Py_ssize_t count = PyTuple_Size(strings);
    for (Py_ssize_t i = 0; i < count; i++) {
        Py_ssize_t length = PyBytes_Size(PyTuple_GetItem(strings, i));
        if (length < 0) return NULL;
        size += (size_t)MIN(length, MATCHED_START);
    }
    PyMatcher *self = (PyMatcher *)PyType_GenericAlloc(type, 0);
    if (!self) return NULL;
    bool is_started = matcher_start(&self->matcher, size);
    for (Py_ssize_t i = 0; is_started && i < count; i++)
        matcher_add(&self->matcher, bytes_of(PyTuple_GetItem(strings, i)));
    if (is_started && matcher_finish(&self->matcher)) return (PyObject *)self;
    Py_DECREF(self);
    return PyErr_NoMemory();
}

static void matcher_dealloc(PyMatcher *self) {
    free(self->matcher.nodes);
    free_object((PyObject *)self);
}

static int as_matcher(PyObject *object, const Matcher **matcher) {
    *matcher = Py_IS_TYPE(object, matcher_type) ? &((PyMatcher *)object)->matcher : NULL;
    if (*matcher || object == Py_None) return 1;
    PyErr_SetString(PyExc_TypeError, "expected a Matcher or None");
    return 0;
}

/* FastPath */

static PyObject *path_attach(FastPath *self, PyObject *arguments) {
    PyObject *table;
    Stream stream = {.text = self->stream.text};
    int holds_stops, skips, declines, is_batched;
    if (!PyArg_ParseTuple(arguments, "OO&pO&ppp", &table, as_matcher, &stream.stops, &holds_stops,
                          as_ids, &stream.declined_ids, &skips, &declines, &is_batched) ||
        !(stream.table = table_of(table)))
        return NULL;
    stream.holds_stops = holds_stops;
    stream.skipped = skips ? IS_SPECIAL : 0;
    stream.declined = declines ? IS_SPECIAL : 0;
    Py_CLEAR(self->handed);
    Py_CLEAR(self->attached);
    self->stream = stream;
    self->is_batched = is_batched;
    self->attached = Py_NewRef(arguments);
    Py_RETURN_NONE;
}

static PyObject *path_hand_over(FastPath *self, PyObject *arguments) {
    if (!self->attached) Py_RETURN_NONE;
    DecoderState state;
    Passage passage = {.escapes = ""};
    PyObject *label = Py_None;
    const char *quote = "";
    Py_ssize_t offset = 0;
    if (!PyArg_ParseTuple(arguments, "Ki|O&ssOn", &state.word, &passage.options, as_matcher,
                          &passage.markers, &quote, &passage.escapes, &label, &offset))
        return NULL;
    passage.quote = (uint8_t)*quote;
    stream_begin(&self->stream, state, passage, (size_t)offset);
    Py_CLEAR(self->handed);
    self->handed = Py_NewRef(arguments);
    self->label = label;
    Py_RETURN_NONE;
}

static PyObject *path_take_back(FastPath *self, PyObject *nothing) {
    (void)nothing;
    if (!self->handed) Py_RETURN_NONE;
    const Stream *stream = &self->stream;
    const char *text = stream->text.data ? (char *)stream->text.data : "";
    PyObject *result =
        Py_BuildValue("Ks#s#", stream->state.word, text, (Py_ssize_t)stream->taken,
                      text + stream->taken, (Py_ssize_t)(stream->text.size - stream->taken));
    if (result) Py_CLEAR(self->handed);
    return result;
}

static ALWAYS_INLINE bool take(FastPath *self, int32_t id, uint8_t *scratch, Bytes *released) {
    if (!self->handed || !stream_take(&self->stream, id, scratch, released)) return false;
    self->count++;
    self->digest = self->digest * DIGEST_FACTOR + (unsigned long long)id;
    return true;
}

/* Returns the text that an id releases, or None if the id is declined. */
static PyObject *path_take(FastPath *self, PyObject *value) {
    int overflow = !PyLong_CheckExact(value);
    long id = overflow ? 0 : PyLong_AsLongAndOverflow(value, &overflow);
    uint8_t scratch[MOST_RELEASED];
    Bytes text;
    if (overflow || id != (int32_t)id || !take(self, (int32_t)id, scratch, &text)) Py_RETURN_NONE;
    return released_str(self->stream.table, (int32_t)id, text);
}

static PyObject *path_step(FastPath *self, PyObject *const *arguments, Py_ssize_t count,
                           PyObject *names) {
    if (names && PyTuple_Size(names) == 1 &&
        !PyUnicode_CompareWithASCIIString(PyTuple_GetItem(names, 0), "ids"))
        count++, names = NULL;
    if (count != 1 || names) return PyErr_Format(PyExc_TypeError, "step() takes one argument, ids");
    PyObject *text = path_take(self, *arguments);
    if (text != Py_None) return text;
    Py_DECREF(text);
    return PyObject_CallMethodObjArgs((PyObject *)self, step_name, *arguments, NULL);
}

static void path_dealloc(FastPath *self) {
    Py_XDECREF(self->handed);
    Py_XDECREF(self->attached);
    buffer_free(&self->stream.text);
    free_object((PyObject *)self);
}

/* take_each: one step of many streams. */

typedef struct {
    PyObject *streams, *otherwise;
    PyTypeObject *checked; /* the last type that was found to be a FastPath */
    Py_buffer ids;
    unsigned char tag;
    PyObject *list; /* the results, or NULL if they are serialized into `texts` */
    Buffer texts;   /* each text as a protobuf field: the tag, the size and the bytes */
} Step;

static int32_t id_at(const Step *step, Py_ssize_t index) {
    int32_t id;
    memcpy(&id, (char *)step->ids.buf + (size_t)index * sizeof id, sizeof id);
    return id;
}

/* Returns the stream at this index, or NULL if that item is not a FastPath. */
static FastPath *path_at(Step *step, Py_ssize_t index) {
    PyObject *path = PyTuple_GetItem(step->streams, index);
    if (!Py_IS_TYPE(path, step->checked) && !PyObject_TypeCheck(path, path_type)) return NULL;
    step->checked = Py_TYPE(path);
    return (FastPath *)path;
}

/* Appends a text as a protobuf field. It copies `readable` bytes, which may be more than the text
 * has, because a block of fixed size is quicker to copy and most texts are short. */
static inline bool put_text(Step *step, Bytes text, size_t readable) {
    Buffer *out = &step->texts;
    if (!buffer_has_room(out, text.size)) return PyErr_NoMemory();
    uint8_t *at = out->data + out->size;
    *at++ = step->tag;
    size_t rest = text.size;
    for (; rest >= 0x80; rest >>= 7) *at++ = (uint8_t)(rest | 0x80);
    *at++ = (uint8_t)rest;
    memcpy(at, text.at, readable);
    out->size = (size_t)(at - out->data) + text.size;
    return true;
}

/* Adds one stream's result. It steals the reference to `release`, which is NULL after an error. */
static bool put_release(Step *step, PyObject *release) {
    bool is_put = false;
    if (release && step->list) {
        is_put = !PyList_Append(step->list, release);
    } else if (release) {
        Py_ssize_t size;
        const char *text = PyUnicode_AsUTF8AndSize(release, &size);
        is_put = text && put_text(step, (Bytes){(const uint8_t *)text, (size_t)size}, (size_t)size);
    }
    Py_XDECREF(release);
    return is_put;
}

static bool step_one(Step *step, FastPath *path, Py_ssize_t index, uint8_t *scratch) {
    Bytes text;
    int32_t id = id_at(step, index);
    if (!path || !path->is_batched || !take(path, id, scratch, &text))
        return put_release(step, PyObject_CallFunction(step->otherwise, "ni", index, id));
    if (!step->list)
        return text.size <= 16 ? put_text(step, text, 16) : put_text(step, text, text.size);
    PyObject *release = released_str(path->stream.table, id, text);
    if (path->label != Py_None && text.size) release = Py_BuildValue("ON", path->label, release);
    return put_release(step, release);
}

static bool step_all(Step *step) {
    uint8_t scratch[MOST_RELEASED];
    for (Py_ssize_t first = 0, total = step->ids.len / 4; first < total; first += GROUP) {
        FastPath *paths[GROUP];
        Py_ssize_t count = MIN(GROUP, total - first);
        for (Py_ssize_t i = 0; i < count; i++) {
            FastPath *path = paths[i] = path_at(step, first + i);
            if (path && path->handed)
                __builtin_prefetch(
                    table_entry(path->stream.table, path->stream.state, id_at(step, first + i)));
        }
        for (Py_ssize_t i = 0; i < count; i++)
            if (!step_one(step, paths[i], first + i, scratch)) return false;
    }
    return true;
}

static PyObject *take_each(PyObject *module, PyObject *arguments) {
    (void)module;
    Step step = {0};
    if (!PyArg_ParseTuple(arguments, "O!y*Ob", &PyTuple_Type, &step.streams, &step.ids,
                          &step.otherwise, &step.tag))
        return NULL;
    PyObject *result = NULL;
    if (step.ids.len != 4 * PyTuple_Size(step.streams))
        PyErr_SetString(PyExc_ValueError, "there must be one id for each stream");
    else if (step.tag && !buffer_has_room(&step.texts, 2 * (size_t)step.ids.len))
        PyErr_NoMemory();
    else if ((step.tag || (step.list = PyList_New(0))) && step_all(&step))
        result = step.list ? Py_NewRef(step.list)
                           : PyBytes_FromStringAndSize((char *)step.texts.data,
                                                       (Py_ssize_t)step.texts.size);
    Py_XDECREF(step.list);
    buffer_free(&step.texts);
    PyBuffer_Release(&step.ids);
    return result;
}

static PyType_Slot matcher_slots[] = {
    {Py_tp_new, matcher_create},
    {Py_tp_dealloc, matcher_dealloc},
    {0},
};

static PyMethodDef path_methods[] = {
    {"_attach", (PyCFunction)path_attach, METH_VARARGS, NULL},
    {"_hand_over", (PyCFunction)path_hand_over, METH_VARARGS, NULL},
    {"_take_back", (PyCFunction)path_take_back, METH_NOARGS, NULL},
    {"_take", (PyCFunction)path_take, METH_O, NULL},
    {"step", (PyCFunction)(void (*)(void))path_step, METH_FASTCALL | METH_KEYWORDS,
     "step($self, /, ids)\n--\n\n"
     "Consume one id or several, and return the text that they release, which may be \"\".\n\n"
     "Ids that come after the finish are ignored."},
    {0},
};

static PyMemberDef path_members[] = {
    {"_count", T_PYSSIZET, offsetof(FastPath, count), 0, NULL},
    {"_digest", T_ULONGLONG, offsetof(FastPath, digest), 0, NULL},
    {"_added", T_PYSSIZET, offsetof(FastPath, stream.added_chars), READONLY, NULL},
    {"_taken", T_PYSSIZET, offsetof(FastPath, stream.taken_chars), READONLY, NULL},
    {0},
};

static PyType_Slot path_slots[] = {
    {Py_tp_dealloc, path_dealloc},
    {Py_tp_methods, path_methods},
    {Py_tp_members, path_members},
    {0},
};

static PyMethodDef functions[] = {{"take_each", take_each, METH_VARARGS, NULL}, {0}};

bool add_streams(PyObject *module) {
    PyType_Spec matcher = {"tokenwire.engine._kernel.Matcher", sizeof(PyMatcher), 0,
                           Py_TPFLAGS_DEFAULT, matcher_slots};
    PyType_Spec path = {"tokenwire.engine._kernel.FastPath", sizeof(FastPath), 0,
                        Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE, path_slots};
    return (step_name = PyUnicode_InternFromString("_step")) &&
           (matcher_type = add_type(module, &matcher)) && (path_type = add_type(module, &path)) &&
           !PyModule_AddFunctions(module, functions);
}
