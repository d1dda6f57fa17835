/* Implements the buffers and tables that base.h declares. */
#define _GNU_SOURCE
#include "base.h"

#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#define CACHE_LINE 64
#define HUGE_PAGE ((size_t)2 << 20)

void fail(Escape *escape, Status status) {
    escape->status = status;
    longjmp(escape->start, 1);
}

/* Asks the system for huge pages. With small pages, page faults would make a huge text cost twice
 * as much for each byte as a long one. */
static void advise_huge_pages(uint8_t *start, size_t size) {
#ifdef MADV_HUGEPAGE
    size_t page = (size_t)sysconf(_SC_PAGESIZE), before = (uintptr_t)start % page;
    if (size >= HUGE_PAGE) madvise(start - before, before + size, MADV_HUGEPAGE);
#else
    (void)start, (void)size;
#endif
}

bool buffer_reserve(Buffer *buffer, size_t capacity) {
    if (capacity <= buffer->capacity) return true;
    capacity = MAX(capacity, buffer->capacity + buffer->capacity / 2);
    uint8_t *data = realloc(buffer->data, capacity);
    if (!data) return false;
    advise_huge_pages(data, capacity);
    buffer->data = data;
    buffer->capacity = capacity;
    return true;
}

void buffer_free(Buffer *buffer) {
    free(buffer->data);
    *buffer = (Buffer){0};
}

/* This header is stored just before a table, and says how to free it. */
typedef struct {
    void *start;
    size_t mapped; /* the size that was mapped, or 0 if the memory came from calloc */
} Block;

/* A large table gets a new mapping, since memory that malloc has used before stays in small
 * pages. */
void *table_or_null(size_t size) {
    bool is_large = size >= HUGE_PAGE / 4;
    size_t alignment = is_large ? HUGE_PAGE : CACHE_LINE;
    size_t total = (size + alignment - 1) / alignment * alignment + alignment + sizeof(Block);
    Block block = {.mapped = is_large ? total : 0};
    block.start =
        is_large ? mmap(NULL, total, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)
                 : calloc(total, 1);
    if (!block.start || block.start == MAP_FAILED) return NULL;
    uint8_t *table = (uint8_t *)block.start + sizeof(Block);
    table += -(uintptr_t)table % alignment;
    advise_huge_pages(table, total - alignment - sizeof(Block));
    ((Block *)table)[-1] = block;
    /* Writing to the pages now means that no later call waits for a page fault. */
    return memset(table, 0, size);
}

void *table_new(Escape *escape, size_t size) {
    void *table = table_or_null(size);
    if (!table) fail(escape, OUT_OF_MEMORY);
    return table;
}

void table_free(void *table) {
    Block block = table ? ((Block *)table)[-1] : (Block){0};
    if (block.mapped)
        munmap(block.start, block.mapped);
    else
        free(block.start);
}
