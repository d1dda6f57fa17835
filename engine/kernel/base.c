#define _GNU_SOURCE
#include "base.h"

#include <stdlib.h>
#include <sys/mman.h>

#define HUGE_PAGE ((size_t)2 << 20)

void fail(Escape *escape, Status status) {
    escape->status = status;
    longjmp(escape->start, 1);
}

bool buffer_reserve(Buffer *buffer, size_t capacity) {
    if (capacity <= buffer->capacity) return true;
    capacity = MAX(capacity, buffer->capacity + buffer->capacity / 2);
    uint8_t *data = realloc(buffer->data, capacity);
    if (!data) return false;
    buffer->data = data;
    buffer->capacity = capacity;
    return true;
}

void buffer_free(Buffer *buffer) {
    free(buffer->data);
    *buffer = (Buffer){0};
}

void *table_new(Escape *escape, size_t size) {
    size_t alignment = size >= HUGE_PAGE / 4 ? HUGE_PAGE : 64;
    size = (size + alignment - 1) / alignment * alignment;
    void *table;
    if (posix_memalign(&table, alignment, size)) fail(escape, OUT_OF_MEMORY);
#ifdef MADV_HUGEPAGE
    if (alignment == HUGE_PAGE) madvise(table, size, MADV_HUGEPAGE);
#endif
    return memset(table, 0, size);
}
