/* Builds the table of each id's bytes. */
#include "decode.h"

#include <ctype.h>
#include <stdlib.h>

/* ByteLevel's alphabet has 68 extra characters, for the bytes that are not visible characters. */
#define ALPHABET_END (0x100 + 68)

/* For each character, 1 plus the byte that it means in ByteLevel's alphabet, or 0 if it means none.
 * A visible byte is its own character, and the others have the characters from U+0100 on. */
static uint16_t alphabet[ALPHABET_END + 1];

__attribute__((constructor)) static void list_alphabet(void) {
    for (uint16_t byte = 0, spare = 0x100; byte < 256; byte++) {
        bool is_visible = (0x21 <= byte && byte < 0x7F) || (byte >= 0xA1 && byte != 0xAD);
        alphabet[is_visible ? byte : spare++] = byte + 1;
    }
}

bool unspell(Bytes token, uint8_t *out, size_t *size) {
    size_t count = 0;
    for (size_t at = 0; at < token.size; count++) {
        /* A character of three or four bytes, read as two, also lands outside the alphabet. */
        uint32_t lead = token.at[at], wide = (lead & 0x3F) << 6 | (token.at[at + 1] & 0x3F);
        /* The choice is made with a mask, since a branch on it could not be predicted. */
        uint32_t is_wide = lead >> 7, c = lead ^ ((lead ^ wide) & -is_wide);
        uint16_t found = alphabet[MIN(c, ALPHABET_END)];
        if (!found) return false;
        out[count] = (uint8_t)(found - 1);
        at += 1 + is_wide;
    }
    *size = count;
    return true;
}

/* Reads a token such as `<0x41>`. `tokenizers` parses the two digits as an integer, and so also
 * accepts a plus sign in place of the first. */
static bool read_byte_token(Bytes token, uint8_t *out) {
    if (token.size != 6 || memcmp(token.at, "<0x", 3) || token.at[5] != '>') return false;
    if (!(isxdigit(token.at[3]) || token.at[3] == '+') || !isxdigit(token.at[4])) return false;
    *out = (uint8_t)strtol((char[]){(char)token.at[3], (char)token.at[4], 0}, NULL, 16);
    return true;
}

/* Returns whether the bytes are valid UTF-8. They are if each value is a character, and encoding it
 * again gives the same bytes. */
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
    /* The bytes are first written to the end of `long_bytes`, and stay only if they are long. */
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
