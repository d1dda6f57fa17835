/* The Python type ByteTable, which wraps decode.h. */
#include "py.h"

typedef struct {
    PyObject_HEAD
    ByteTable table;
    uint8_t space_mark[4];
    PyObject **texts; /* by id, the entry as a str, cached once a stream has released it */
} PyByteTable;

static PyTypeObject *table_type;

const ByteTable *table_of(PyObject *object) {
    if (Py_IS_TYPE(object, table_type)) return &((PyByteTable *)object)->table;
    PyErr_SetString(PyExc_TypeError, "expected a ByteTable");
    return NULL;
}

/* The str is cached if the text is just the id's entry. Making and freeing a str for each id would
 * take a third of a stream's time. */
PyObject *released_str(const ByteTable *table, int32_t id, Bytes text) {
    const Entry *entry = table_entry(table, (DecoderState){0}, id);
    bool is_own = text.size && text.size == entry->size && text.size <= sizeof entry->bytes;
    for (size_t i = 0; is_own && i < text.size; i++) is_own = text.at[i] == entry->bytes[i];
    if (!is_own) return str_of(text);
    PyByteTable *owner = (PyByteTable *)((char *)table - offsetof(PyByteTable, table));
    if (!owner->texts[id]) owner->texts[id] = str_of(text);
    return Py_XNewRef(owner->texts[id]);
}

/* Building a table. */

static bool set_entries(ByteTable *table, Entry **entries, PyObject *column) {
    Strings tokens;
    const uint8_t *kinds;
    if (!PyArg_ParseTuple(column, "O&O&", as_strings, &tokens, as_table, &kinds)) return false;
    if (!(*entries = table_or_null((tokens.count + 1) * sizeof(Entry)))) return PyErr_NoMemory();
    table->count = tokens.count;
    for (size_t id = 0; id < tokens.count; id++) {
        if (kinds[id] & IS_ABSENT) continue;
        Bytes token = {string_at(&tokens, id), string_size(&tokens, id)};
        Reading reading = kinds[id] & IS_VERBATIM ? AS_TEXT : table->reading;
        if (!table_set(table, *entries + id, token, reading)) return PyErr_NoMemory();
        (*entries)[id].traits |= kinds[id] & IS_SPECIAL;
    }
    return true;
}

static PyObject *table_create(PyTypeObject *type, PyObject *arguments, PyObject *keywords) {
    (void)keywords;
    PyByteTable *self = (PyByteTable *)PyType_GenericAlloc(type, 0);
    if (!self) return NULL;
    ByteTable *table = &self->table;
    PyObject *tokens, *first_tokens, *mark;
    bool is_built = PyArg_ParseTuple(arguments, "OOiSbb", &tokens, &first_tokens, &table->reading,
                                     &mark, &table->stripped_byte, &table->strip_count);
    if (is_built) {
        size_t mark_size = MIN(bytes_of(mark).size, sizeof self->space_mark);
        table->space_mark.at = memcpy(self->space_mark, bytes_of(mark).at, mark_size);
        table->space_mark.size = mark_size;
        is_built =
            set_entries(table, &table->entries, tokens) &&
            (first_tokens == Py_None || set_entries(table, &table->first_entries, first_tokens)) &&
            ((self->texts = calloc(table->count + 1, sizeof *self->texts)) || PyErr_NoMemory());
    }
    if (!is_built) Py_CLEAR(self);
    return (PyObject *)self;
}

static void table_dealloc(PyByteTable *self) {
    for (size_t id = 0; self->texts && id < self->table.count; id++) Py_XDECREF(self->texts[id]);
    free(self->texts);
    table_free(self->table.entries);
    table_free(self->table.first_entries);
    buffer_free(&self->table.long_bytes);
    free_object((PyObject *)self);
}

/* Reading callers' ids. An id that does not fit in 32 bits is in no vocabulary, and becomes -1. */

static int32_t narrowed(int64_t id) { return id == (int32_t)id ? (int32_t)id : -1; }

static bool read_list(PyObject *list, Buffer *ids) {
    Py_ssize_t count = PyList_Size(list);
    if (!buffer_has_room(ids, (size_t)count * sizeof(int32_t))) return PyErr_NoMemory();
    int32_t *out = (int32_t *)ids->data;
    for (Py_ssize_t i = 0; i < count; i++) {
        PyObject *item = PyList_GetItem(list, i);
        int overflow;
        if (!PyLong_CheckExact(item)) return false;
        out[i] = narrowed(PyLong_AsLongAndOverflow(item, &overflow));
    }
    ids->size = (size_t)count * sizeof(int32_t);
    return true;
}

static bool read_array(const Py_buffer *view, Buffer *ids) {
    bool is_wide = view->itemsize == sizeof(int64_t);
    const char *format = view->format;
    if (view->ndim != 1 || (strcmp(format, "i") && strcmp(format, "l") && strcmp(format, "q")))
        return false;
    size_t count = (size_t)(view->len / view->itemsize);
    if (!buffer_has_room(ids, count * sizeof(int32_t))) return PyErr_NoMemory();
    ids->size = count * sizeof(int32_t);
    if (!is_wide && count) memcpy(ids->data, view->buf, ids->size);
    for (size_t i = 0; is_wide && i < count; i++)
        ((int32_t *)ids->data)[i] = narrowed((int64_t)load64((uint8_t *)view->buf + 8 * i));
    return true;
}

/* Returns false if the values are neither a list of int nor a flat array, or if it has raised. */
static bool read_ids(PyObject *values, Buffer *ids) {
    if (PyList_CheckExact(values)) return read_list(values, ids);
    /* The buffer of a NumPy masked array includes the masked values, so it must not be read. */
    if (PyObject_HasAttrString(values, "mask")) return false;
    Py_buffer view;
    if (PyObject_GetBuffer(values, &view, PyBUF_C_CONTIGUOUS | PyBUF_FORMAT)) {
        PyErr_Clear();
        return false;
    }
    bool is_read = read_array(&view, ids);
    PyBuffer_Release(&view);
    return is_read;
}

static Ids ids_in(const Buffer *ids, bool skips_special) {
    return (Ids){(int32_t *)ids->data, value_count(ids), skips_special ? IS_SPECIAL : 0};
}

/* Decoding. */

static bool add_settled(const ByteTable *table, DecoderState *state, Buffer *text) {
    if (!buffer_has_room(text, 0)) return false;
    text->size = (size_t)(decode_settle(table, state, text->data + text->size) - text->data);
    return true;
}

/* Tries the quick way of joining bytes, and decodes id by id if that might give the wrong text. */
static PyObject *whole_text(const ByteTable *table, Ids ids, Buffer *text) {
    uint8_t traits = 0;
    if (!decode_joining(table, ids, text, &traits)) return PyErr_NoMemory();
    if (!(traits & NEEDS_CONTEXT)) {
        PyObject *joined = str_of((Bytes){text->data, text->size});
        if (joined || !PyErr_ExceptionMatches(PyExc_UnicodeDecodeError)) return joined;
        PyErr_Clear();
    }
    DecoderState state = decode_start(table);
    text->size = 0;
    if (!decode_ids(table, &state, ids, text) || !add_settled(table, &state, text))
        return PyErr_NoMemory();
    return str_of((Bytes){text->data, text->size});
}

static PyObject *table_decode(PyByteTable *self, PyObject *arguments) {
    PyObject *values, *result = NULL;
    int skips;
    if (!PyArg_ParseTuple(arguments, "Op", &values, &skips)) return NULL;
    Buffer ids = {0}, text = {0};
    if (read_ids(values, &ids))
        result = whole_text(&self->table, ids_in(&ids, skips), &text);
    else if (!PyErr_Occurred())
        result = Py_NewRef(Py_None);
    buffer_free(&ids);
    buffer_free(&text);
    return result;
}

static PyObject *table_feed(PyByteTable *self, PyObject *arguments) {
    PyObject *values, *result = NULL;
    DecoderState state;
    int skips, settles;
    if (!PyArg_ParseTuple(arguments, "KOpp", &state.word, &values, &skips, &settles)) return NULL;
    Buffer ids = {0}, text = {0};
    if (!read_ids(values, &ids)) {
        if (!PyErr_Occurred()) PyErr_SetString(PyExc_TypeError, "expected a list of int");
    } else if (!decode_ids(&self->table, &state, ids_in(&ids, skips), &text) ||
               (settles && !add_settled(&self->table, &state, &text))) {
        PyErr_NoMemory();
    } else {
        result = Py_BuildValue("KN", state.word, str_of((Bytes){text.data, text.size}));
    }
    buffer_free(&ids);
    buffer_free(&text);
    return result;
}

static PyObject *table_start(PyByteTable *self, PyObject *nothing) {
    (void)nothing;
    return PyLong_FromUnsignedLongLong(decode_start(&self->table).word);
}

static PyObject *table_token_bytes(PyByteTable *self, PyObject *value) {
    int overflow;
    long id = PyLong_AsLongAndOverflow(value, &overflow);
    if (id == -1 && PyErr_Occurred()) return NULL;
    const Entry *entry = table_entry(&self->table, (DecoderState){0}, narrowed(id));
    if (!(entry->traits & IN_VOCABULARY)) Py_RETURN_NONE;
    Bytes bytes = entry_bytes(&self->table, entry);
    return PyBytes_FromStringAndSize((const char *)bytes.at, (Py_ssize_t)bytes.size);
}

static PyMethodDef methods[] = {
    {"decode", (PyCFunction)table_decode, METH_VARARGS, NULL},
    {"feed", (PyCFunction)table_feed, METH_VARARGS, NULL},
    {"start", (PyCFunction)table_start, METH_NOARGS, NULL},
    {"token_bytes", (PyCFunction)table_token_bytes, METH_O, NULL},
    {0},
};

static PyType_Slot slots[] = {
    {Py_tp_new, table_create},
    {Py_tp_dealloc, table_dealloc},
    {Py_tp_methods, methods},
    {0},
};

bool add_decoding(PyObject *module) {
    PyType_Spec spec = {"tokenwire.engine._kernel.ByteTable", sizeof(PyByteTable), 0,
                        Py_TPFLAGS_DEFAULT, slots};
    return (table_type = add_type(module, &spec));
}
