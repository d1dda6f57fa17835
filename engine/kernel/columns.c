/* Loops over an encoding's columns. */
#include "work.h"

void column_gather(const int32_t *table, size_t size, const int32_t *indexes, size_t count,
                   int32_t *out) {
    for (size_t i = 0; i < count; i++) out[i] = (size_t)indexes[i] < size ? table[indexes[i]] : 0;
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
