/* The C versions of the Rewrite operations: character maps, Unicode normal forms and charsmaps.
 *
 * Each changes a text one cluster at a time. A cluster is a run of characters that must be
 * rewritten together, such as a letter and its combining marks. */
#include "editor.h"

#define CHAR_BITS 21
#define LONGEST_RULED_GRAPHEME 5

/* One character of a rewritten cluster. */
typedef struct {
    uint32_t c;
    uint32_t weight; /* how many of the old characters it replaces */
    uint8_t class;   /* its combining class */
} Part;

void rewrite_prepare(Work *work, Rewrite *rewrite) {
    for (uint32_t c = 0; c < CODE_POINTS; c++) {
        uint8_t bytes[4];
        if (rewrite->traits[c]) put_char(c, bytes), byte_set_add(&rewrite->first_bytes, *bytes);
    }
    if (rewrite->moves)
        trie_build(&work->escape, &rewrite->trie, &rewrite->keys, NULL, work->scratch);
}

static Bytes replacement(const Rewrite *rewrite, size_t index) {
    const Strings *all = &rewrite->replacements;
    return index < all->count ? (Bytes){string_at(all, index), string_size(all, index)}
                              : (Bytes){0};
}

static size_t part_count(const Work *work) { return work->scratch[0].size / sizeof(Part); }

/* Appends the text's characters as Parts, of which the first `weighted` each replace one old
 * character. Returns how many of those old characters are left over. */
static uint32_t add_parts(Work *work, Bytes text, uint32_t weighted) {
    for (size_t at = 0; at < text.size; at += char_size(text.at[at])) {
        Part *part = buffer_extend(&work->escape, &work->scratch[0], sizeof *part);
        *part = (Part){char_at(text.at + at), weighted > 0, 0};
        weighted -= part->weight;
    }
    work_charge(work, 30);
    return weighted;
}

static size_t after_chars(const uint8_t *bytes, size_t at, size_t count) {
    while (count--) at += char_size(bytes[at]);
    return at;
}

/* Writes the parts, with origins as `sources_by_weight` gives them from the old character at
 * `at`. */
static void write_parts(Editor *editor, const Part *parts, size_t count, size_t at) {
    for (const Part *part = parts; part < parts + count; part++) {
        uint8_t bytes[16] = {0};
        insert(editor, bytes, put_char(part->c, bytes), part->weight || !at ? at : at - 1);
        at = after_chars(editor->from->bytes, at, part->weight);
    }
}

/* Unicode normal forms, as in _text/forms.py. */

/* Sorts combining marks by class. A counting sort is stable, and linear however many marks there
 * are. */
static void sort_marks(Work *work, Part *marks, size_t count) {
    Part *unsorted = buffer_reset(&work->escape, &work->scratch[2], count * sizeof *marks);
    uint32_t places[UINT8_MAX + 2] = {0};
    for (size_t i = 0; i < count; i++, work_charge(work, 5))
        places[(unsorted[i] = marks[i]).class + 1]++;
    for (size_t i = 1; i <= UINT8_MAX; i++) places[i] += places[i - 1];
    for (size_t i = 0; i < count; i++, work_charge(work, 5))
        marks[places[unsorted[i].class]++] = unsorted[i];
    work_charge(work, 150);
}

static void put_in_order(Work *work, const Rewrite *form, Part *parts, size_t count) {
    for (size_t first = 0, end; first < count; first = end + 1) {
        bool is_sorted = true;
        for (end = first; end < count && (parts[end].class = form->classes[parts[end].c]); end++) {
            is_sorted &= end == first || parts[end - 1].class <= parts[end].class;
            work_charge(work, 2);
        }
        if (!is_sorted) sort_marks(work, parts + first, end - first);
    }
}

/* Returns the character that the two compose to, or 0 if there is none. */
static uint32_t composite_of(const Rewrite *form, uint32_t first, uint32_t second) {
    uint64_t pair = (uint64_t)first << CHAR_BITS | second;
    const uint64_t *entry = form->compositions;
    for (size_t left = form->composition_count; left > 1; left -= left / 2)
        entry += entry[left / 2] >> CHAR_BITS <= pair ? left / 2 : 0;
    return *entry >> CHAR_BITS == pair ? *entry & ((1u << CHAR_BITS) - 1) : 0;
}

static size_t compose(Work *work, const Rewrite *form, Part *parts, size_t count) {
    Part *starter = NULL, *out = parts;
    for (const Part *part = parts; part < parts + count; part++) {
        work_charge(work, 10);
        bool reaches = starter && (starter == out - 1 || out[-1].class < part->class);
        uint32_t composite = reaches ? composite_of(form, starter->c, part->c) : 0;
        if (composite) {
            *starter = (Part){composite, starter->weight + part->weight, 0};
            continue;
        }
        if (!part->class) starter = out;
        *out++ = *part;
    }
    return (size_t)(out - parts);
}

static void normalize(Editor *editor, const Rewrite *form, size_t start, size_t end) {
    Work *work = editor->work;
    const uint8_t *bytes = editor->from->bytes;
    work->scratch[0].size = 0;
    for (size_t at = start; at < end; at += char_size(bytes[at])) {
        Bytes parts = replacement(form, char_at(bytes + at));
        add_parts(work, parts.size ? parts : (Bytes){bytes + at, char_size(bytes[at])}, 1);
    }
    Part *parts = (Part *)work->scratch[0].data;
    size_t count = part_count(work);
    put_in_order(work, form, parts, count);
    write_parts(editor, parts, form->composition_count ? compose(work, form, parts, count) : count,
                start);
}

/* SentencePiece's precompiled rules, as in _text/charsmap.py. */

/* Appends the replacement for some old characters. Returns how many of them no Part accounts for,
 * which happens only for a deletion at the start of a cluster. */
static uint32_t add_replacement(Work *work, Bytes new, const uint8_t *old, size_t size) {
    uint32_t count = 0;
    for (size_t at = 0; at < size; at++) count += !is_continuation(old[at]);
    uint32_t surplus = add_parts(work, new, count);
    if (!part_count(work)) return surplus;
    ((Part *)work->scratch[0].data)[part_count(work) - 1].weight += surplus;
    return 0;
}

static uint32_t add_grapheme(Work *work, const Rewrite *map, const uint8_t *bytes, size_t size) {
    size_t end;
    uint32_t key = size > LONGEST_RULED_GRAPHEME
                       ? NO_ID
                       : trie_longest(&map->trie, TRIE_ROOT, bytes, 0, size, &end);
    if (key != NO_ID) return add_replacement(work, replacement(map, key), bytes, size);
    uint32_t unused = 0;
    for (size_t at = 0; at < size; at += char_size(bytes[at])) {
        Bytes old = {bytes + at, char_size(bytes[at])};
        key = trie_find(&map->trie, old.at, old.size);
        unused +=
            add_replacement(work, key == NO_ID ? old : replacement(map, key), old.at, old.size);
    }
    return unused;
}

/* `tokenizers` loses track of a deletion at the very start of a text. To give the same offsets,
 * every character takes the origin of the one that is `count` before it. */
static void shift_origins(Work *work, Text *text, size_t count) {
    uint32_t *shifted =
        buffer_zeros(&work->escape, &work->scratch[1], text->size * sizeof *shifted);
    for (size_t at = after_chars(text->bytes, 0, count), from = 0; at < text->size; at++) {
        shifted[at] = text->origins[from];
        if (at + 1 < text->size && !is_continuation(text->bytes[at + 1]))
            from += char_size(text->bytes[from]);
    }
    text->origins = shifted;
}

static void apply_rules(Editor *editor, const Rewrite *map, Text *text, size_t start, size_t end) {
    Work *work = editor->work;
    const uint8_t *bytes = text->bytes;
    work->scratch[0].size = 0;
    size_t first = start, unused = 0;
    uint8_t move = 0;
    for (size_t at = start; at < end; at += char_size(bytes[at])) {
        move = map->moves[(move & ~NEW_GRAPHEME) << 8 | map->classes[char_at(bytes + at)]];
        work_charge(work, 2);
        if (!(move & NEW_GRAPHEME) || at == start) continue;
        unused += add_grapheme(work, map, bytes + first, at - first);
        first = at;
    }
    unused += add_grapheme(work, map, bytes + first, end - first);
    if (unused && !start && text->origins) shift_origins(work, text, unused);
    write_parts(editor, (Part *)work->scratch[0].data, part_count(work),
                after_chars(bytes, start, unused));
}

/* Character maps, as in _text/rewrites.py. */

static void map_char(Editor *editor, const Rewrite *map, size_t start, size_t end) {
    const uint8_t *old = editor->from->bytes + start;
    uint8_t padded[16] = {' '};
    Bytes new = replacement(map, char_at(old));
    if (map->traits[char_at(old)] & PADDED) {
        memcpy(padded + 1, old, 4);
        padded[1 + end - start] = ' ';
        new = (Bytes){padded, 2 + end - start};
    }
    insert(editor, new.at, new.size, start);
}

static size_t cluster_end(Work *work, const Rewrite *rewrite, const Text *text, size_t at) {
    for (uint8_t last = BINDS_NEXT; at < text->size; at += char_size(text->bytes[at])) {
        uint8_t next = rewrite->traits[char_at(text->bytes + at)];
        if (!(last & BINDS_NEXT || next & BINDS_PREVIOUS)) break;
        last = next;
        work_charge(work, 2);
    }
    return at;
}

/* Only normalizers rewrite, so the text is one piece. A text that needs no change is not copied. */
void op_rewrite(Work *work, const Op *op, Text *text, Store *store) {
    const Rewrite *rewrite = &op->rewrite;
    const uint8_t *bytes = text->bytes;
    size_t first = scanner.find(&rewrite->first_bytes, bytes, 0, text->size), done = 0;
    if (first >= text->size) return;
    size_t size = text->size - first;
    uint8_t *traits = buffer_reset(&work->escape, &work->ahead, size);
    scanner.classify(rewrite->traits, bytes + first, text->marks + first, size, traits);
    /* This drops the CUT that came from the mark. */
    *traits = rewrite->traits[char_at(bytes + first)];
    work_charge(work, size);
    size_t count = find_cuts(work, traits, size);
    const uint32_t *found = (uint32_t *)work->cuts.data;

    Editor editor = editor_open(work, text, store);
    for (size_t i = 0; i < count; i++) {
        size_t at = first + found[i];
        if (at < done) continue;
        size_t start = traits[found[i]] & BINDS_PREVIOUS && at ? char_before(bytes, at) : at;
        keep(&editor, done, start);
        done =
            op->kind == CHAR_MAP ? at + char_size(bytes[at]) : cluster_end(work, rewrite, text, at);
        if (op->kind == CHAR_MAP) map_char(&editor, rewrite, start, done);
        if (op->kind == NORMAL_FORM) normalize(&editor, rewrite, start, done);
        if (op->kind == CHARSMAP) apply_rules(&editor, rewrite, text, start, done);
    }
    if (!done) return;
    keep(&editor, done, text->size);
    editor_close(&editor, text);
}
