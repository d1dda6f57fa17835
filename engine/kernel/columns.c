/* Loops over an encoding's columns. */
#include "work.h"

void column_gather(const int32_t *table, size_t size, const int32_t *indexes, size_t count,
                   int32_t *out) {
    for (size_t i = 0; i < count; i++) out[i] = (size_t)indexes[i] < size ? table[indexes[i]] : 0;
}

size_t column_select(const uint8_t *flags, size_t size, const int32_t *values, size_t count,
                     int32_t *out) {
    size_t found = 0;
    for (size_t i = 0; i < count; i++)
        if ((size_t)values[i] < size && flags[values[i]]) {
            if (out) out[found] = values[i];
            found++;
        }
    return found;
}

void column_positions(const uint8_t *bytes, size_t size, bool utf16, int32_t *out) {
    uint32_t position = 0;
    for (size_t at = 0; at < size; at++) {
        bool starts_char = !is_continuation(bytes[at]);
        *out = (int32_t)position;
        out += starts_char;
        position += utf16 ? (uint32_t)starts_char + (bytes[at] >= 0xF0) : 1;
    }
    *out = (int32_t)position;
}

void column_trim(int32_t *starts, int32_t *ends, const int32_t *leading, const int32_t *trailing,
                 size_t count, bool keep_prefix_space) {
    for (size_t i = 0; i < count; i++) {
        bool is_prefix = keep_prefix_space && leading[i] == 1 && (i == 0 || starts[i] == 0);
        if (leading[i] && !is_prefix)
            starts[i] = (int32_t)MIN((int64_t)starts[i] + leading[i], ends[i]);
        if (trailing[i] && ends[i] >= trailing[i]) ends[i] = MAX(ends[i] - trailing[i], starts[i]);
    }
}

/* Numbers below this have up to six digits. With a comma and a size, those fit in one word. */
#define KEPT_DECIMALS (1 << 18)

/* Writes a number and a comma, and returns their size. */
static size_t put_decimal(int32_t value, char *out) {
    char text[DECIMAL_SIZE], *end = text + sizeof text, *start = end;
    *--start = ',';
    uint32_t rest = value < 0 ? -(uint32_t)value : (uint32_t)value;
    do *--start = (char)('0' + rest % 10);
    while (rest /= 10);
    if (value < 0) *--start = '-';
    memcpy(out, start, (size_t)(end - start));
    return (size_t)(end - start);
}

size_t column_decimals(const int32_t *values, size_t count, char *out) {
    /* Each number that was written before, with its size in the top byte. The GIL guards them. */
    static uint64_t kept[KEPT_DECIMALS];
    char *at = out;
    *at++ = '[';
    for (size_t i = 0; i < count; i++) {
        uint32_t value = (uint32_t)values[i];
        uint64_t text = value < KEPT_DECIMALS ? kept[value] : 0;
        if (LIKELY(text)) {
            memcpy(at, &text, sizeof text);
            at += text >> 56;
            continue;
        }
        size_t size = put_decimal(values[i], at);
        if (value < KEPT_DECIMALS) {
            uint64_t word = 0;
            memcpy(&word, at, size);
            kept[value] = word | (uint64_t)size << 56;
        }
        at += size;
    }
    at -= count > 0;
    *at++ = ']';
    return (size_t)(at - out);
}
