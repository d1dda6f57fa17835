/* Building the table of each id's bytes. */
#include "decode.h"

#include <ctype.h>
#include <stdlib.h>

/* The byte that a character of ByteLevel's alphabet stands for, or -1. Visible bytes stand for
 * themselves, and the others have the characters from U+0100 on, in order. */
static int alphabet_byte(uint32_t c) {
    if (c < 0x100) return (0x21 <= c && c < 0x7F) || (c >= 0xA1 && c != 0xAD) ? (int)c : -1;
    int spare = (int)c - 0x100;
    return spare <= 0x20 ? spare : spare < 67 ? spare - 0x21 + 0x7F : spare == 67 ? 0xAD : -1;
}

/* Returns false if the token has a character that is not in the alphabet. */
static bool unspell(Bytes token, uint8_t *out, size_t *size) {
    size_t count = 0;
    for (size_t at = 0; at < token.size; at += char_size(token.at[at])) {
        int byte = alphabet_byte(char_at(token.at + at));
        if (byte < 0) return false;
        out[count++] = (uint8_t)byte;
    }
    *size = count;
    return true;
}

/* The reference parses the two digits as an integer, which lets a plus sign in. */
static bool read_byte_token(Bytes token, uint8_t *out) {
    if (token.size != 6 || memcmp(token.at, "<0x", 3) || token.at[5] != '>') return false;
    if (!(isxdigit(token.at[3]) || token.at[3] == '+') || !isxdigit(token.at[4])) return false;
    *out = (uint8_t)strtol((char[]){(char)token.at[3], (char)token.at[4], 0}, NULL, 16);
    return true;
}

/* UTF-8 is valid if each value is a character, and writing it again gives the same bytes. */
static bool is_whole_characters(const uint8_t *bytes, size_t size) {
    for (size_t at = 0, length; at < size; at += length) {
        if ((length = char_size(bytes[at])) > size - at) return false;
        if (bytes[at] < 0x80) continue;
        uint8_t again[4];
        uint32_t c = char_at(bytes + at);
        bool is_character = c < CODE_POINTS && !(0xD800 <= c && c < 0xE000);
        if (!is_character || put_char(c, again) != length || memcmp(again, bytes + at, length))
            return false;
    }
    return true;
}

bool table_set(ByteTable *table, Entry *entry, Bytes token, Reading reading) {
    /* The bytes are written where a long entry keeps them, and left there only if they are long. */
    Buffer *store = &table->long_bytes;
    if (store->size + token.size > UINT32_MAX || !buffer_has_room(store, token.size)) return false;
    uint8_t *bytes = store->data + store->size, traits = IS_TEXT;
    size_t size = token.size;
    Bytes mark = table->space_mark;
    if (reading == AS_ALPHABET && unspell(token, bytes, &size)) {
        traits = is_whole_characters(bytes, size) ? IS_TEXT : 0;
    } else if (reading == AS_BYTE_TOKENS && read_byte_token(token, bytes)) {
        size = 1;
        traits = IS_BYTE_TOKEN | (mark.size && *bytes == mark.at[0] ? NEEDS_CONTEXT : 0);
    } else {
        memcpy(bytes, token.at, size);
        /* Even an empty token ends a run of byte tokens. */
        if (!size && table->reading == AS_BYTE_TOKENS) traits |= NEEDS_CONTEXT;
    }
    if (size <= sizeof entry->bytes) {
        memcpy(entry->bytes, bytes, sizeof entry->bytes);
        entry->size = (uint8_t)size;
    } else {
        memcpy(entry->bytes, &(uint64_t){store->size | size << 32}, sizeof(uint64_t));
        entry->size = IS_LONG;
        store->size += size;
    }
    entry->traits = IN_VOCABULARY | traits;
    return true;
}
