/* The decoder's known moves, and the loop that makes them: the twins of _decoding/moves.py. */
#include "py.h"

#include <structmember.h>

#define NOT_INLINE 0xFF
#define GROUP 128
#define DIGEST_FACTOR 0x5851F42D4C957F2Dull

typedef struct {
    PyObject *release, *target; /* NULL in an empty slot */
    int32_t id;
    /* A release that is a short text is here too, so that a step waits for no other memory. */
    uint8_t size, text[11];
} Move;

/* Its owner breaks its cycles, so the collector need not see into it. */
typedef struct {
    PyObject_HEAD
    Move *slots;
    size_t capacity, count; /* at most half full */
} Moves;

typedef struct {
    PyObject_HEAD
    PyObject *row;
    Py_ssize_t count;
    unsigned long long digest; /* of the ids so far, in order */
} Place;

static PyTypeObject *moves_type, *place_type;
/* Callers choose ids, and must not be able to choose slots. */
static uint64_t salt;

static void free_object(PyObject *self) {
    PyTypeObject *type = Py_TYPE(self);
    ((freefunc)PyType_GetSlot(type, Py_tp_free))(self);
    Py_DECREF(type);
}

static bool is_a(PyObject *object, PyTypeObject *type) {
    return object && PyObject_TypeCheck(object, type);
}

/* Moves */

static Move *first_slot(const Moves *moves, int32_t id) {
    /* The first of a pair, which shares a line of the processor's cache. */
    return &moves->slots[mix((uint64_t)id, salt) & (moves->capacity - 2)];
}

/* The id's slot, or the empty one where it would go. */
static Move *slot_for(const Moves *moves, int32_t id) {
    Move *slot = first_slot(moves, id);
    while (slot->release && slot->id != id)
        if (++slot == moves->slots + moves->capacity) slot = moves->slots;
    return slot;
}

static const Move *known_move(PyObject *row, int32_t id) {
    const Move *move =
        is_a(row, moves_type) && ((Moves *)row)->count ? slot_for((Moves *)row, id) : NULL;
    return move && move->release ? move : NULL;
}

static bool make_room(Moves *moves) {
    if (2 * moves->count < moves->capacity) return true;
    Move *old = moves->slots;
    size_t size = moves->capacity, wider = MAX(2 * size, 2);
    Move *slots = table_or_null(wider * sizeof *slots);
    if (!slots) return false;
    moves->slots = slots, moves->capacity = wider;
    for (size_t i = 0; i < size; i++)
        if (old[i].release) *slot_for(moves, old[i].id) = old[i];
    table_free(old);
    return true;
}

static PyObject *moves_add(Moves *self, PyObject *arguments) {
    Move move = {.size = NOT_INLINE};
    if (!PyArg_ParseTuple(arguments, "iOO!", &move.id, &move.release, moves_type, &move.target))
        return NULL;
    PyObject *utf8 = PyUnicode_Check(move.release) ? PyUnicode_AsUTF8String(move.release) : NULL;
    PyErr_Clear();
    if (utf8 && (size_t)PyBytes_Size(utf8) <= sizeof move.text)
        memcpy(move.text, PyBytes_AsString(utf8), move.size = (uint8_t)PyBytes_Size(utf8));
    Py_XDECREF(utf8);
    if (!make_room(self)) return PyErr_NoMemory();
    Move *slot = slot_for(self, move.id);
    if (!slot->release) {
        Py_INCREF(move.release);
        Py_INCREF(move.target);
        *slot = move;
        self->count++;
    }
    Py_RETURN_NONE;
}

static PyObject *moves_clear(Moves *self, PyObject *nothing) {
    (void)nothing;
    Move *old = self->slots;
    size_t size = self->capacity;
    self->slots = NULL, self->capacity = self->count = 0;
    for (size_t i = 0; i < size; i++) {
        Py_XDECREF(old[i].release);
        Py_XDECREF(old[i].target);
    }
    table_free(old);
    Py_RETURN_NONE;
}

static Py_ssize_t moves_length(Moves *self) { return (Py_ssize_t)self->count; }

static void moves_dealloc(Moves *self) {
    Py_DECREF(moves_clear(self, NULL));
    free_object((PyObject *)self);
}

/* Place */

/* The move may be gone afterwards. */
static void go(Place *place, const Move *move) {
    PyObject *left = place->row;
    place->row = Py_NewRef(move->target);
    place->count++;
    place->digest = place->digest * DIGEST_FACTOR + (unsigned long long)move->id;
    Py_DECREF(left);
}

static PyObject *take(Place *place, const Move *move) {
    PyObject *release = Py_NewRef(move->release);
    go(place, move);
    return release;
}

static const Move *move_of(const Place *place, PyObject *value) {
    int overflow = !PyLong_Check(value);
    long id = overflow ? 0 : PyLong_AsLongAndOverflow(value, &overflow);
    return overflow || id != (int32_t)id ? NULL : known_move(place->row, (int32_t)id);
}

static PyObject *place_move(Place *self, PyObject *id) {
    const Move *move = move_of(self, id);
    return move ? take(self, move) : Py_NewRef(Py_None);
}

/* Appends a text of which `readable` bytes may be read. With a tag, that and its size go first. */
static bool put_text(Buffer *out, uint8_t tag, const void *text, size_t size, size_t readable) {
    size_t needed = out->size + size + SLACK;
    if (needed > out->capacity && !buffer_reserve(out, needed + 4096)) return PyErr_NoMemory();
    uint8_t *at = out->data + out->size;
    if (tag) {
        *at++ = tag;
        size_t rest = size;
        for (; rest >= 0x80; rest >>= 7) *at++ = (uint8_t)(rest | 0x80);
        *at++ = (uint8_t)rest;
    }
    memcpy(at, text, readable);
    out->size = (size_t)(at - out->data) + size;
    return true;
}

/* Uses up the reference, which is NULL after an error. */
static bool put_release(Buffer *out, uint8_t tag, PyObject *release) {
    Py_ssize_t size;
    const char *text = release ? PyUnicode_AsUTF8AndSize(release, &size) : NULL;
    bool is_put = text && put_text(out, tag, text, (size_t)size, (size_t)size);
    Py_XDECREF(release);
    return is_put;
}

static bool put_move(Buffer *out, uint8_t tag, Place *place, const Move *move) {
    if (move->size == NOT_INLINE) return put_release(out, tag, take(place, move));
    return put_text(out, tag, move->text, move->size, sizeof move->text) && (go(place, move), true);
}

static PyObject *place_walk(Place *self, PyObject *arguments) {
    PyObject *ids, *otherwise, *id;
    if (!PyArg_ParseTuple(arguments, "OO", &ids, &otherwise) || !(ids = PyObject_GetIter(ids)))
        return NULL;
    Buffer out = {0};
    for (bool is_good = true; is_good && (id = PyIter_Next(ids)); Py_DECREF(id)) {
        const Move *move = move_of(self, id);
        is_good = move ? put_move(&out, 0, self, move)
                       : put_release(&out, 0, PyObject_CallFunctionObjArgs(otherwise, id, NULL));
    }
    PyObject *text = PyErr_Occurred()
                         ? NULL
                         : PyUnicode_DecodeUTF8((char *)out.data, (Py_ssize_t)out.size, NULL);
    buffer_free(&out);
    Py_DECREF(ids);
    return text;
}

static void place_dealloc(Place *self) {
    Py_XDECREF(self->row);
    free_object((PyObject *)self);
}

/* Steps of many places */

typedef struct {
    PyObject *places, *keys, *otherwise;
    Py_buffer ids;
    unsigned char tag;
    PyObject *list; /* the releases or, if it is NULL, */
    Buffer texts;   /* each after the tag and its size */
} Step;

static int32_t id_at(const Step *step, Py_ssize_t index) {
    int32_t id;
    memcpy(&id, (char *)step->ids.buf + (size_t)index * sizeof id, sizeof id);
    return id;
}

/* A new reference, or NULL. */
static Place *place_at(const Step *step, Py_ssize_t index) {
    PyObject *key = PyList_GetItem(step->keys, index);
    PyObject *place = key ? PyDict_GetItemWithError(step->places, key) : NULL;
    return is_a(place, place_type) ? (Place *)Py_NewRef(place) : NULL;
}

static bool step_one(Step *step, Place *place, Py_ssize_t index) {
    const Move *move = place ? known_move(place->row, id_at(step, index)) : NULL;
    if (move && !step->list) return put_move(&step->texts, step->tag, place, move);
    PyObject *release =
        move ? take(place, move) : PyObject_CallFunction(step->otherwise, "n", index);
    if (!step->list) return put_release(&step->texts, step->tag, release);
    bool is_put = release && !PyList_Append(step->list, release);
    Py_XDECREF(release);
    return is_put;
}

/* The time goes in waiting for each move's slot, so many are asked for before any is used. */
static bool step_all(Step *step) {
    bool is_good = true;
    for (Py_ssize_t first = 0, total = step->ids.len / 4; is_good && first < total;
         first += GROUP) {
        Place *places[GROUP];
        Py_ssize_t count = MIN(GROUP, total - first), i;
        for (i = 0; is_good && i < count; i++) {
            Place *place = places[i] = place_at(step, first + i);
            is_good = place || !PyErr_Occurred();
            if (place && is_a(place->row, moves_type) && ((Moves *)place->row)->count)
                __builtin_prefetch(first_slot((Moves *)place->row, id_at(step, first + i)));
        }
        for (count = i, i = 0; i < count; i++) {
            is_good = is_good && step_one(step, places[i], first + i);
            Py_XDECREF((PyObject *)places[i]);
        }
    }
    return is_good;
}

static PyObject *move_each(PyObject *module, PyObject *arguments) {
    (void)module;
    Step step = {0};
    if (!PyArg_ParseTuple(arguments, "O!O!y*Ob", &PyDict_Type, &step.places, &PyList_Type,
                          &step.keys, &step.ids, &step.otherwise, &step.tag))
        return NULL;
    PyObject *result = NULL;
    if ((step.tag || (step.list = PyList_New(0))) && step_all(&step))
        result = step.list ? Py_NewRef(step.list)
                           : PyBytes_FromStringAndSize((char *)step.texts.data,
                                                       (Py_ssize_t)step.texts.size);
    Py_XDECREF(step.list);
    buffer_free(&step.texts);
    PyBuffer_Release(&step.ids);
    return result;
}

static PyMethodDef moves_methods[] = {
    {"add", (PyCFunction)moves_add, METH_VARARGS, NULL},
    {"clear", (PyCFunction)moves_clear, METH_NOARGS, NULL},
    {0},
};

static PyMethodDef place_methods[] = {
    {"_move", (PyCFunction)place_move, METH_O, NULL},
    {"_walk", (PyCFunction)place_walk, METH_VARARGS, NULL},
    {0},
};

static PyMemberDef place_members[] = {
    {"_row", T_OBJECT_EX, offsetof(Place, row), 0, NULL},
    {"_count", T_PYSSIZET, offsetof(Place, count), 0, NULL},
    {"_digest", T_ULONGLONG, offsetof(Place, digest), 0, NULL},
    {0},
};

static PyType_Slot moves_slots[] = {
    {Py_tp_dealloc, moves_dealloc},
    {Py_tp_methods, moves_methods},
    {Py_mp_length, moves_length},
    {0},
};

static PyType_Slot place_slots[] = {
    {Py_tp_dealloc, place_dealloc},
    {Py_tp_methods, place_methods},
    {Py_tp_members, place_members},
    {0},
};

static PyMethodDef functions[] = {{"move_each", move_each, METH_VARARGS, NULL}, {0}};

bool add_moves(PyObject *module) {
    const unsigned flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE;
    PyType_Spec moves = {"tokenwire.engine._kernel.Moves", sizeof(Moves), 0, flags, moves_slots};
    PyType_Spec place = {"tokenwire.engine._kernel.Place", sizeof(Place), 0, flags, place_slots};
    PyObject *name = PyModule_GetNameObject(module);
    if (!name) return false;
    salt = (uint64_t)PyObject_Hash(name); /* which each process seeds at random */
    Py_DECREF(name);
    return (moves_type = add_type(module, &moves)) && (place_type = add_type(module, &place)) &&
           !PyModule_AddFunctions(module, functions);
}
