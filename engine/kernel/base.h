/* Memory, error handling and UTF-8, which every other file uses.
 *
 * Two rules keep the loops free of checks.
 *
 * - The memory that buffer_room returns has SLACK spare bytes after its end, so a loop may read or
 *   write a whole block there. Strings from Python have PADDING spare bytes, for reading only.
 * - No step of an encoding returns an error. `fail` jumps back to the start of the call. That leaks
 *   nothing, because all memory belongs to a Work or to the Program.
 *
 * Text that is being encoded is always valid UTF-8, because it comes from a Python str or a caller
 * that has checked it, and every op maps whole characters. */
#pragma once

#include <setjmp.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#define SLACK 128
#define CODE_POINTS 0x110000
#define NO_ID UINT32_MAX
#define LIKELY(condition) __builtin_expect(!!(condition), 1)
#define ALWAYS_INLINE inline __attribute__((always_inline))
#define COUNT(array) (sizeof(array) / sizeof *(array))
#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define MAX(a, b) ((a) > (b) ? (a) : (b))

typedef enum {
    DONE,
    OUT_OF_MEMORY,
    RAISED,   /* Python raised an exception, in a callback or a signal handler */
    DECLINED, /* only the general path can encode this text exactly */
} Status;

/* Where `fail` jumps to, and the status that it leaves there. */
typedef struct {
    jmp_buf start;
    Status status;
} Escape;

_Noreturn void fail(Escape *escape, Status status);

/* A growable array of bytes. */
typedef struct {
    uint8_t *data;
    size_t size, capacity; /* in bytes */
} Buffer;

/* Grows the buffer to at least this capacity. Returns false if there is no memory. */
bool buffer_reserve(Buffer *buffer, size_t capacity);
void buffer_free(Buffer *buffer);

/* Makes room for `size` more bytes, or returns false. Earlier pointers into the buffer become
 * invalid. */
static inline bool buffer_has_room(Buffer *buffer, size_t size) {
    size_t needed = buffer->size + size + SLACK;
    return LIKELY(needed <= buffer->capacity) || buffer_reserve(buffer, needed);
}

/* Returns where `size` more bytes can be written, without changing the buffer's size. */
static inline void *buffer_room(Escape *escape, Buffer *buffer, size_t size) {
    if (!buffer_has_room(buffer, size)) fail(escape, OUT_OF_MEMORY);
    return buffer->data + buffer->size;
}

/* Adds `size` uninitialized bytes to the buffer, and returns where they start. */
static inline void *buffer_extend(Escape *escape, Buffer *buffer, size_t size) {
    void *room = buffer_room(escape, buffer, size);
    buffer->size += size;
    return room;
}

/* Empties the buffer, and then extends it by `size` bytes. */
static inline void *buffer_reset(Escape *escape, Buffer *buffer, size_t size) {
    buffer->size = 0;
    return buffer_extend(escape, buffer, size);
}

static inline void *buffer_zeros(Escape *escape, Buffer *buffer, size_t size) {
    return memset(buffer_reset(escape, buffer, size), 0, size);
}

static inline void buffer_add(Escape *escape, Buffer *buffer, const void *bytes, size_t size) {
    memcpy(buffer_extend(escape, buffer, size), bytes, size);
}

static inline void buffer_push(Escape *escape, Buffer *buffer, uint32_t value) {
    buffer_add(escape, buffer, &value, sizeof value);
}

static inline size_t value_count(const Buffer *buffer) { return buffer->size / sizeof(uint32_t); }

/* Appends values in blocks of 16, and so reads past their end. Most lists have only a few values,
 * for which a call to memcpy would cost more than a whole block does. */
static inline void buffer_append(Escape *escape, Buffer *buffer, const uint32_t *values,
                                 size_t count) {
    uint32_t *to = buffer_extend(escape, buffer, count * sizeof *to);
    size_t at = 0;
    do memcpy(to + at, values + at, 16 * sizeof *to);
    while ((at += 16) < count);
}

/* These two allocate zeroed memory for a table with random access, on huge pages if possible.
 * Without memory, the first calls `fail` and the second returns NULL. */
void *table_new(Escape *escape, size_t size);
void *table_or_null(size_t size);
void table_free(void *table);

typedef struct {
    const uint8_t *at;
    size_t size;
} Bytes;

/* Concatenated byte strings. String i runs from offsets[i] to offsets[i + 1]. */
typedef struct {
    const uint8_t *bytes;
    const uint32_t *offsets;
    size_t count;
} Strings;

static inline const uint8_t *string_at(const Strings *strings, size_t index) {
    return strings->bytes + strings->offsets[index];
}

static inline size_t string_size(const Strings *strings, size_t index) {
    return strings->offsets[index + 1] - strings->offsets[index];
}

/* Ranges of one text, such as its words. */
typedef struct {
    const uint8_t *bytes;
    const uint32_t *starts, *ends;
    size_t count;
} Spans;

static inline const uint8_t *span_at(Spans spans, size_t index) {
    return spans.bytes + spans.starts[index];
}

static inline size_t span_size(Spans spans, size_t index) {
    return spans.ends[index] - spans.starts[index];
}

/* Returns up to `most` of the spans, starting at index `first`. */
static inline Spans spans_from(Spans spans, size_t first, size_t most) {
    return (Spans){spans.bytes, spans.starts + first, spans.ends + first,
                   MIN(most, spans.count - first)};
}

static inline uint64_t load64(const uint8_t *bytes) {
    uint64_t value;
    memcpy(&value, bytes, sizeof value);
    return value;
}

/* Returns a well-mixed hash of two 64-bit values. */
static inline uint64_t mix(uint64_t a, uint64_t b) {
    __uint128_t product = (__uint128_t)(a ^ 0x9E3779B97F4A7C15u) * (b ^ 0xD1B54A32D192ED03u);
    return (uint64_t)product ^ (uint64_t)(product >> 64);
}

static inline bool is_continuation(uint8_t byte) { return (byte & 0xC0) == 0x80; }

static inline size_t char_size(uint8_t lead) {
    return 1 + (size_t)(lead >= 0xC0) + (lead >= 0xE0) + (lead >= 0xF0);
}

static inline uint32_t char_at(const uint8_t *bytes) {
    uint32_t lead = bytes[0];
    if (lead < 0x80) return lead;
    uint32_t two = lead << 6 | (bytes[1] & 0x3F);
    if (lead < 0xE0) return two & 0x7FF;
    uint32_t three = two << 6 | (bytes[2] & 0x3F);
    if (lead < 0xF0) return three & 0xFFFF;
    return (three << 6 | (bytes[3] & 0x3F)) & 0x1FFFFF;
}

/* Writes a code point as UTF-8, and returns its size, which is at most four bytes. */
static inline size_t put_char(uint32_t c, uint8_t *out) {
    size_t size = 1 + (size_t)(c >= 0x80) + (c >= 0x800) + (c >= 0x10000);
    for (size_t at = size; --at; c >>= 6) out[at] = 0x80 | (c & 0x3F);
    *out = (uint8_t)(size == 1 ? c : 0xF00u >> size | c);
    return size;
}

/* Returns the start of the character that ends at `end`. */
static inline size_t char_before(const uint8_t *bytes, size_t end) {
    while (--end && is_continuation(bytes[end])) {}
    return end;
}

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "keys are packed as little-endian words");
