/* Loops over an encoding's columns. PythonLoops in _encoding/loops.py documents each of them. */
#include <stdio.h>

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

size_t column_decimals(const int32_t *values, size_t count, char *out) {
    /* The three digits of each number below 1000, first digit lowest. The GIL guards the table. */
    static uint32_t digits_of[1000];
    if (!digits_of[1])
        for (uint32_t n = 0; n < 1000; n++)
            digits_of[n] = n / 100 | n / 10 % 10 << 8 | n % 10 << 16;
    char *at = out;
    *at++ = '[';
    for (size_t i = 0; i < count; i++) {
        uint32_t value = (uint32_t)values[i];
        if (value < 1000000) {
            /* Ids vary in length, so a branch on the length would often be mispredicted. */
            uint64_t digits = digits_of[value / 1000] | (uint64_t)digits_of[value % 1000] << 24;
            size_t zeros = (size_t)__builtin_ctzll(digits | 1ull << 40) / 8;
            /* The constant is the text "000000,". */
            digits = (digits | 0x2C303030303030) >> 8 * zeros;
            memcpy(at, &digits, sizeof digits);
            at += 7 - zeros;
        } else {
            at += sprintf(at, "%d,", values[i]);
        }
    }
    at -= count > 0; /* Remove the last comma. */
    *at++ = ']';
    return (size_t)(at - out);
}
