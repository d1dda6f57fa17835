/* The ops that change a text's bytes, and carry its marks and origins along. */
#include "work.h"

#define CLUSTER_BUCKETS (1 << 12)

/* Reads `from` and writes a new text into `store`. */
typedef struct {
    Escape *escape;
    const Text *from;
    Store *store;
    uint8_t mark; /* for the next byte written */
} Editor;

static Editor editor_open(Work *work, const Text *from, Store *store) {
    store->bytes.size = store->marks.size = store->origins.size = 0;
    return (Editor){&work->escape, from, store, CUT};
}

static void editor_close(Editor *editor, Text *text) {
    Store *store = editor->store;
    if (store->bytes.size > INT32_MAX) fail(editor->escape, OUT_OF_MEMORY);
    text->bytes = store->bytes.data;
    text->marks = store->marks.data;
    text->size = store->bytes.size;
    if (text->origins) text->origins = (uint32_t *)store->origins.data;
}

/* Most runs are a few bytes, for which a call to memcpy costs more than whole blocks do. */
static inline void write_bytes(Editor *editor, const uint8_t *bytes, size_t size) {
    uint8_t *out = buffer_extend(editor->escape, &editor->store->bytes, size);
    uint8_t *marks = buffer_extend(editor->escape, &editor->store->marks, size);
    for (size_t at = 0; at < size; at += 16) {
        memcpy(out + at, bytes + at, 16);
        memset(marks + at, 0, 16);
    }
    *marks = editor->mark;
    editor->mark = size ? 0 : editor->mark;
}

static inline void keep(Editor *editor, size_t start, size_t end) {
    write_bytes(editor, editor->from->bytes + start, end - start);
    if (!editor->from->origins) return;
    size_t size = (end - start) * sizeof(uint32_t);
    memcpy(buffer_extend(editor->escape, &editor->store->origins, size),
           editor->from->origins + start, size);
}

/* New bytes, which stand for the character at `source`. They too must have slack after them. */
static inline void insert(Editor *editor, const uint8_t *bytes, size_t size, size_t source) {
    write_bytes(editor, bytes, size);
    if (!editor->from->origins) return;
    uint32_t *origins =
        buffer_extend(editor->escape, &editor->store->origins, size * sizeof *origins);
    for (size_t at = 0; at < size; at++) origins[at] = editor->from->origins[source];
}

void op_prefix(Work *work, const Op *op, Text *text, Store *store) {
    Editor editor = editor_open(work, text, store);
    size_t count = find_cuts(work, text->marks, text->size);
    const uint32_t *cuts = (uint32_t *)work->cuts.data;
    for (size_t i = 0; i < count; i++) {
        size_t start = cuts[i], end = cuts[i + 1];
        if (text->marks[start] & DROP) continue;
        bool is_first = text->origins ? !text->origins[start] : text->opens_input && !start;
        bool is_present = end - start >= op->content_size &&
                          text->bytes[start] == *op->content &&
                          !memcmp(text->bytes + start, op->content, op->content_size);
        editor.mark = CUT;
        if ((is_first || !op->first_only) && !(is_present && op->unless_present))
            insert(&editor, op->content, op->content_size, start);
        keep(&editor, start, end);
    }
    editor_close(&editor, text);
}

void op_replace(Work *work, const Op *op, Text *text, Store *store) {
    /* The machine cuts round each match, and drops it. */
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
            insert(&editor, op->content, op->content_size, end - 1);
        else
            keep(&editor, start, end);
    }
    editor_close(&editor, text);
}

/* Each byte becomes a character of one or two, so two are written and the end may step back. */
void op_spell(Work *work, const Op *op, Text *text, Store *store) {
    Editor editor = editor_open(work, text, store);
    size_t size = 0, most = 2 * text->size;
    uint8_t *bytes = buffer_reset(&work->escape, &store->bytes, most);
    uint8_t *marks = buffer_reset(&work->escape, &store->marks, most);
    uint32_t *origins =
        buffer_reset(&work->escape, &store->origins, text->origins ? most * sizeof *origins : 0);
    const Strings spellings = op->replacements;
    const Text from = *text;
    for (size_t at = 0; at < from.size; at++) {
        memcpy(bytes + size, string_at(&spellings, from.bytes[at]), 2);
        marks[size] = from.marks[at];
        marks[size + 1] = from.marks[at] & DROP;
        if (from.origins) origins[size] = origins[size + 1] = from.origins[at];
        size += string_size(&spellings, from.bytes[at]);
    }
    store->bytes.size = size;
    editor_close(&editor, text);
}

/* One question for all the pieces, since each question may have to wait for the GIL. The answer
 * has, for each piece, how many spans it has and then their starts and ends. */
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

/* A split keeps the spans as pieces, and a replacement puts its content in their place. */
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
            /* What an empty match puts first comes from no character, which origins cannot say. */
            if (end == cuts[i] && op->content_size && text->origins) fail(&work->escape, DECLINED);
            keep(&editor, done, start);
            insert(&editor, op->content, op->content_size, end - 1);
            done = end;
        }
        if (op->kind == ASKED_REPLACE) keep(&editor, done, cuts[i + 1]);
    }
    editor_close(&editor, text);
}

void rewrite_prepare(Op *op) {
    for (uint32_t c = 0; c < CODE_POINTS; c++) {
        uint32_t first = c < 0x80      ? c
                         : c < 0x800   ? 0xC0 | c >> 6
                         : c < 0x10000 ? 0xE0 | c >> 12
                                       : 0xF0 | c >> 18;
        if (op->traits[c]) byte_set_add(&op->first_bytes, (uint8_t)first);
    }
}

/* Characters that act on each other are rewritten by the general path, once for each cluster. Its
 * answer has two values for each new byte: the byte, and where in the cluster it came from. */
static void rewrite_cluster(Work *work, const Op *op, Editor *editor, size_t start,
                            size_t end) {
    Escape *escape = &work->escape;
    if (!work->clusters.buckets) cache_init(escape, &work->clusters, CLUSTER_BUCKETS);
    uint32_t index = (uint32_t)(op - work->program->ops);
    size_t size = end - start, key_size = sizeof index + size;
    uint8_t *key = buffer_reset(escape, &work->scratch[0], key_size);
    memcpy(key, &index, sizeof index);
    memcpy(key + sizeof index, editor->from->bytes + start, size);

    Buffer *answer = &work->answer;
    answer->size = 0;
    if (!cache_get(escape, &work->clusters, cache_key(key, key_size), key, key_size, answer)) {
        work->ask(work, op, key + sizeof index, size, answer);
        cache_put(&work->clusters, key, key_size, (uint32_t *)answer->data, value_count(answer));
    }
    for (size_t at = 0; at < answer->size; at += 2 * sizeof(uint32_t))
        insert(editor, answer->data + at, 1, start + ((uint32_t *)(answer->data + at))[1]);
}

/* Only normalizers rewrite, so the text is one piece. One that needs no change is not copied. */
void op_rewrite(Work *work, const Op *op, Text *text, Store *store) {
    Editor editor = editor_open(work, text, store);
    const uint8_t *bytes = text->bytes;
    size_t done = 0, at = 0;
    while ((at = scanner.find(&op->first_bytes, bytes, at, text->size)) < text->size) {
        uint32_t c = char_at(bytes + at);
        uint8_t traits = op->traits[c];
        size_t start = at, end = at += char_size(bytes[at]);
        if (!traits) continue;
        /* With nothing before it to bind to, a deleted character can shift every later offset. */
        if (traits & BINDS_PREVIOUS && !start && text->origins) fail(&work->escape, DECLINED);
        if (traits & BINDS_PREVIOUS && start) start = char_before(bytes, start);
        for (uint8_t last = traits; end < text->size; end += char_size(bytes[end])) {
            uint8_t next = op->traits[char_at(bytes + end)];
            if (!(last & BINDS_NEXT || next & BINDS_PREVIOUS)) break;
            last = next;
        }
        keep(&editor, done, start);
        if (traits == CHANGED && end == at && c < op->replacements.count)
            insert(&editor, string_at(&op->replacements, c), string_size(&op->replacements, c),
                   start);
        else
            rewrite_cluster(work, op, &editor, start, end);
        done = at = end;
    }
    if (!done) return;
    keep(&editor, done, text->size);
    editor_close(&editor, text);
}
