/* Loops over an encoding's columns. */
#include <stdio.h>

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

/* Of a number below 10^8, with the first in the lowest byte. Each line halves all lanes at once. */
static uint64_t eight_digits(uint32_t value) {
    uint64_t fours = value / 10000 | (uint64_t)(value % 10000) << 32;
    uint64_t hundreds = fours * 10486 >> 20 & 0x0000007F0000007F;
    uint64_t twos = hundreds | (fours - hundreds * 100) << 16;
    uint64_t tens = twos * 103 >> 10 & 0x000F000F000F000F;
    return tens | (twos - tens * 10) << 8;
}

size_t column_decimals(const int32_t *values, size_t count, char *out) {
    size_t size = 0;
    for (size_t i = 0; i < count; i++) {
        if ((uint32_t)values[i] < 100000000) {
            /* Ids are of every length, so a branch on that would mostly be mispredicted. */
            uint64_t digits = eight_digits((uint32_t)values[i]);
            size_t zeros = (size_t)__builtin_ctzll(digits | 1ull << 56) / 8;
            digits = (digits | 0x3030303030303030) >> 8 * zeros;
            memcpy(out + size, &digits, sizeof digits);
            size += sizeof digits - zeros;
        } else {
            size += (size_t)snprintf(out + size, DECIMAL_SIZE, "%d", values[i]);
        }
        out[size++] = ',';
    }
    return size - !!size;
}
