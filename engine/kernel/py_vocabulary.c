/* The loops over a whole vocabulary, which in Python would take most of a tokenizer's load time. */
#include "py.h"

#include <stdlib.h>

/* A Strings that is being built. */
typedef struct {
    Buffer bytes, offsets;
} Builder;

static bool add_bytes(Builder *builder, const uint8_t *bytes, size_t size) {
    if (!buffer_has_room(&builder->bytes, size)) return PyErr_NoMemory();
    memcpy(builder->bytes.data + builder->bytes.size, bytes, size);
    builder->bytes.size += size;
    return true;
}

/* Records where the next string starts, which is also where the last one ends. */
static bool add_offset(Builder *builder) {
    if (builder->bytes.size > UINT32_MAX || !buffer_has_room(&builder->offsets, sizeof(uint32_t)))
        return PyErr_NoMemory();
    ((uint32_t *)builder->offsets.data)[value_count(&builder->offsets)] =
        (uint32_t)builder->bytes.size;
    builder->offsets.size += sizeof(uint32_t);
    return true;
}

/* Returns the pair that `as_strings` reads, and frees the buffers. */
static PyObject *finish(Builder *builder, bool is_good) {
    PyObject *pair = NULL;
    if (is_good && add_offset(builder) && add_bytes(builder, (uint8_t[PADDING]){0}, PADDING))
        pair = Py_BuildValue("y#y#", builder->bytes.data, (Py_ssize_t)builder->bytes.size,
                             builder->offsets.data, (Py_ssize_t)builder->offsets.size);
    buffer_free(&builder->bytes);
    buffer_free(&builder->offsets);
    return pair;
}

/* Appends a str, or nothing for None. It steals the reference, which is NULL after an error. */
static bool add_text(Builder *builder, PyObject *text) {
    /* This makes a temporary copy, because PyUnicode_AsUTF8 would cache one on the str. */
    PyObject *utf8 = text && text != Py_None ? PyUnicode_AsUTF8String(text) : NULL;
    Bytes bytes = bytes_of(utf8);
    bool is_added = utf8 ? add_bytes(builder, bytes.at, bytes.size) : text == Py_None;
    Py_XDECREF(utf8);
    Py_XDECREF(text);
    return is_added;
}

static PyObject *strings(PyObject *module, PyObject *texts) {
    (void)module;
    Builder builder = {0};
    Py_ssize_t count = PySequence_Size(texts);
    bool is_good = count >= 0;
    for (Py_ssize_t i = 0; is_good && i < count; i++)
        is_good = add_offset(&builder) && add_text(&builder, PySequence_GetItem(texts, i));
    return finish(&builder, is_good);
}

static bool add_replaced(Builder *builder, const uint8_t *at, const uint8_t *end, Bytes old,
                         Bytes new) {
    /* `old` is short, and so are most texts. For those, this loop ends before memmem has set up. */
    for (const uint8_t *found = at; (size_t)(end - found) >= old.size;) {
        if (*found != *old.at || memcmp(found, old.at, old.size)) {
            found++;
            continue;
        }
        if (!add_bytes(builder, at, (size_t)(found - at)) || !add_bytes(builder, new.at, new.size))
            return false;
        at = found += old.size;
    }
    return add_bytes(builder, at, (size_t)(end - at));
}

static PyObject *replaced(PyObject *module, PyObject *arguments) {
    (void)module;
    Strings texts;
    PyObject *old, *new;
    if (!PyArg_ParseTuple(arguments, "O&SS", as_strings, &texts, &old, &new)) return NULL;
    Bytes from = bytes_of(old), to = bytes_of(new);
    if (!from.size) return PyErr_Format(PyExc_ValueError, "there is nothing to replace");
    Builder builder = {0};
    bool is_good = true;
    for (size_t i = 0; is_good && i < texts.count; i++)
        is_good = add_offset(&builder) &&
                  add_replaced(&builder, string_at(&texts, i), string_at(&texts, i + 1), from, to);
    return finish(&builder, is_good);
}

/* Converts each text from ByteLevel's alphabet to bytes. Any other text becomes empty. */
static PyObject *unspelt(PyObject *module, PyObject *pair) {
    (void)module;
    Strings texts;
    if (!as_strings(pair, &texts)) return NULL;
    Builder builder = {0};
    bool is_good = buffer_has_room(&builder.bytes, texts.offsets[texts.count]) || PyErr_NoMemory();
    for (size_t i = 0; is_good && i < texts.count; i++) {
        size_t size = 0;
        is_good = add_offset(&builder);
        Bytes text = {string_at(&texts, i), string_size(&texts, i)};
        if (unspell(text, builder.bytes.data + builder.bytes.size, &size))
            builder.bytes.size += size;
    }
    return finish(&builder, is_good);
}

/* Reads one number as `_as_the_reference_reads` in models/_unigram.py does. A float is written with
 * at most 17 digits, but zeros may follow them. */
static double read_score(const char **text, double exact, const double *tens, size_t ten_count) {
    const char *at = *text;
    __uint128_t digits = 0;
    long places = 0;
    bool is_negative = *at == '-', is_fraction = false;
    for (at += is_negative; *at == '.' || ('0' <= *at && *at <= '9'); at++) {
        if (*at != '.') digits = digits * 10 + (unsigned)(*at - '0');
        places += is_fraction;
        is_fraction |= *at == '.';
    }
    if (*at == 'e') places -= strtol(at + 1, (char **)&at, 10);
    *text = at;
    if (places <= 0 || (size_t)places >= ten_count) return exact;
    return (is_negative ? -(double)digits : (double)digits) / tens[places];
}

static PyObject *reread_scores(PyObject *module, PyObject *arguments) {
    (void)module;
    Py_buffer scores, tens;
    const char *at;
    if (!PyArg_ParseTuple(arguments, "yw*y*", &at, &scores, &tens)) return NULL;
    double *values = scores.buf;
    /* Each number follows a bracket or a comma. */
    for (size_t i = 0; i < (size_t)scores.len / sizeof *values && *at++; i++)
        values[i] = read_score(&at, values[i], tens.buf, (size_t)tens.len / sizeof(double));
    PyBuffer_Release(&scores);
    PyBuffer_Release(&tens);
    Py_RETURN_NONE;
}

static PyMethodDef functions[] = {
    {"strings", strings, METH_O, NULL},
    {"replaced", replaced, METH_VARARGS, NULL},
    {"unspelt", unspelt, METH_O, NULL},
    {"reread_scores", reread_scores, METH_VARARGS, NULL},
    {0},
};

bool add_vocabulary(PyObject *module) { return !PyModule_AddFunctions(module, functions); }
