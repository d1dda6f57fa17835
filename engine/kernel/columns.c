/* Loops over an encoding's columns. */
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

/* Up to three digits and a comma, as they lie in memory. */
typedef struct {
    char text[4];
    uint32_t size;
} Digits;

size_t column_decimals(const int32_t *values, size_t count, char *out) {
    /* A number's thousands, and the rest of it without and with zeros before. The GIL guards them. */
    static Digits thousands[1000], rests[2][1000];
    for (int n = rests[1][999].size ? 1000 : 0; n < 1000; n++) {
        char text[DECIMAL_SIZE];
        for (int is_padded = 0; is_padded < 2; is_padded++) {
            rests[is_padded][n].size = (uint32_t)sprintf(text, "%0*d,", is_padded ? 3 : 1, n);
            memcpy(rests[is_padded][n].text, text, sizeof rests[0][0].text);
        }
        thousands[n] = rests[0][n];
        thousands[n].size = n ? thousands[n].size - 1 : 0;
    }
    char *at = out;
    *at++ = '[';
    for (size_t i = 0; i < count; i++) {
        uint32_t value = (uint32_t)values[i];
        if (!LIKELY(value < 1000000)) {
            at += sprintf(at, "%d,", values[i]);
            continue;
        }
        /* Ids are of every length, so a branch on that would mostly be mispredicted. */
        Digits high = thousands[value / 1000], low = rests[value >= 1000][value % 1000];
        memcpy(at, high.text, sizeof high.text);
        memcpy(at + high.size, low.text, sizeof low.text);
        at += high.size + low.size;
    }
    at -= count > 0;
    *at++ = ']';
    return (size_t)(at - out);
}
