/* The ops that edit a text piece by piece: prefix, replace, spell as bytes, and fallbacks. */
#include "editor.h"

void op_prefix(Work *work, const Op *op, Text *text, Store *store) {
    Editor editor = editor_open(work, text, store);
    size_t count = find_cuts(work, text->marks, text->size);
    const uint32_t *cuts = (uint32_t *)work->cuts.data;
    for (size_t i = 0; i < count; i++) {
        size_t start = cuts[i], end = cuts[i + 1];
        if (text->marks[start] & DROP) continue;
        bool is_first = text->origins ? !text->origins[start] : text->opens_input && !start;
        bool is_present = end - start >= op->content.size &&
                          text->bytes[start] == *op->content.at &&
                          !memcmp(text->bytes + start, op->content.at, op->content.size);
        editor.mark = CUT;
        if ((is_first || !op->first_only) && !(is_present && op->unless_present))
            insert(&editor, op->content.at, op->content.size, start);
        keep(&editor, start, end);
    }
    editor_close(&editor, text);
}

/* Returns whether the text contains the literal. It searches for the last byte, because many
 * characters of one script share their first byte. */
static bool has(const Text *text, Bytes literal) {
    const uint8_t *end = text->bytes + text->size;
    for (const uint8_t *at = text->bytes + literal.size - 1; at < end; at++) {
        if (!(at = memchr(at, literal.at[literal.size - 1], (size_t)(end - at)))) break;
        if (!memcmp(at + 1 - literal.size, literal.at, literal.size)) return true;
    }
    return false;
}

void op_replace(Work *work, const Op *op, Text *text, Store *store) {
    if (op->literal.size && (op->literal.size > text->size || !has(text, op->literal))) return;
    /* The machine marks a CUT on each side of a match, and DROP inside it. */
    uint8_t *matches = buffer_reset(&work->escape, &work->matches, text->size);
    machine_run(work, &op->machine, text, matches);
    Editor editor = editor_open(work, text, store);
    size_t count = find_cuts(work, matches, text->size);
    const uint32_t *cuts = (uint32_t *)work->cuts.data;
    for (size_t i = 0; i < count; i++) {
        size_t start = cuts[i], end = cuts[i + 1];
        if (text->marks[start] & DROP) continue;
        editor.mark |= text->marks[start] & CUT;
        if (matches[start] & DROP)
            insert(&editor, op->content.at, op->content.size, end - 1);
        else
            keep(&editor, start, end);
    }
    editor_close(&editor, text);
}

/* Converts the text to ByteLevel's alphabet. Each byte becomes a character of one or two bytes, so
 * two are always written, and the next character may overwrite the second. */
void op_spell(Work *work, const Op *op, Text *text, Store *store) {
    Editor editor = editor_open(work, text, store);
    size_t size = 0, most = 2 * text->size;
    uint8_t *bytes = buffer_reset(&work->escape, &store->bytes, most);
    uint8_t *marks = buffer_reset(&work->escape, &store->marks, most);
    uint32_t *origins =
        buffer_reset(&work->escape, &store->origins, text->origins ? most * sizeof *origins : 0);
    const Strings spellings = op->spellings;
    const Text from = *text;
    for (size_t at = 0; at < from.size; at++) {
        memcpy(bytes + size, string_at(&spellings, from.bytes[at]), 2);
        marks[size] = from.marks[at];
        marks[size + 1] = from.marks[at] & DROP;
        if (from.origins) origins[size] = origins[size + 1] = from.origins[at];
        size += string_size(&spellings, from.bytes[at]);
        work_charge(work, 2);
    }
    store->bytes.size = size;
    editor_close(&editor, text);
}

/* Asks Python for the op's spans in all the pieces at once, since each call may have to wait for
 * the GIL. For each piece, the result has the number of spans and then their starts and ends. */
static const uint32_t *ask_for_spans(Work *work, const Op *op, const Text *text, size_t count) {
    const uint32_t *cuts = (uint32_t *)work->cuts.data;
    uint8_t *question = buffer_reset(&work->escape, &work->scratch[0], text->size + count);
    size_t size = 0;
    for (size_t i = 0; i < count; i++) {
        if (text->marks[cuts[i]] & DROP) continue;
        memcpy(question + size, text->bytes + cuts[i], cuts[i + 1] - cuts[i]);
        size += cuts[i + 1] - cuts[i];
        question[size++] = END_OF_PIECE;
    }
    work->ask(work, op, question, size, &work->answer);
    return (uint32_t *)work->answer.data;
}

/* Runs an op whose spans Python finds. A split keeps the spans as its pieces, and a replacement
 * puts its content in their place. */
void op_asked(Work *work, const Op *op, Text *text, Store *store) {
    size_t count = find_cuts(work, text->marks, text->size);
    const uint32_t *cuts = (uint32_t *)work->cuts.data;
    const uint32_t *answer = ask_for_spans(work, op, text, count);
    Editor editor = editor_open(work, text, store);
    for (size_t i = 0; i < count; i++) {
        if (text->marks[cuts[i]] & DROP) continue;
        size_t done = cuts[i];
        editor.mark = CUT;
        for (size_t left = *answer++; left--; answer += 2) {
            size_t start = cuts[i] + answer[0], end = cuts[i] + answer[1];
            if (op->kind == ASKED_SPLIT) {
                editor.mark = CUT;
                keep(&editor, start, end);
                continue;
            }
            /* Text that replaces an empty match at the start of a piece comes from no character.
             * `origins` cannot express that, so the general path must encode this text. */
            if (end == cuts[i] && op->content.size && text->origins) fail(&work->escape, DECLINED);
            keep(&editor, done, start);
            insert(&editor, op->content.at, op->content.size, end - 1);
            done = end;
        }
        if (op->kind == ASKED_REPLACE) keep(&editor, done, cuts[i + 1]);
    }
    editor_close(&editor, text);
}
