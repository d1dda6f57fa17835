/* Finds added tokens. This is the C version of Finder in _pipeline/finder.py. */
#include "work.h"

void finder_build(Work *work, Finder *finder) {
    const Strings *texts = &finder->texts;
    for (size_t i = 0; i < texts->count; i++)
        byte_set_add(&finder->first_bytes, *string_at(texts, i));
    trie_build(&work->escape, &finder->trie, texts, NULL, work->scratch);
}

/* Returns whether the character before `at` is of this kind, such as IS_SPACE. */
static bool is_before(const Work *work, const Text *text, size_t at, uint8_t kind) {
    return at &&
           work->program->char_kinds[char_at(text->bytes + char_before(text->bytes, at))] & kind;
}

static bool is_at(const Work *work, const Text *text, size_t at, uint8_t kind) {
    return at < text->size && work->program->char_kinds[char_at(text->bytes + at)] & kind;
}

/* Returns whether these bytes came from a span of the input whose tokens are ordinary text. */
static bool overlaps(const Plain *plain, const Text *text, size_t start, size_t end) {
    uint32_t first = text->origins[start], last = text->origins[end - 1];
    size_t low = 0, high = plain->span_count;
    while (low < high) { /* Find the first span that ends after `first`. */
        size_t middle = low + (high - low) / 2;
        if (plain->spans[2 * middle + 1] <= first)
            low = middle + 1;
        else
            high = middle;
    }
    return low < plain->span_count && plain->spans[2 * low] <= last;
}

bool finder_next(Work *work, const Finder *finder, const Text *text, size_t *at, size_t done,
                 Match *match) {
    if (!finder->texts.count) return false;
    size_t start;
    while ((start = scanner.find(&finder->first_bytes, text->bytes, *at, text->size)) <
           text->size) {
        size_t end = start + 1;
        uint32_t token =
            trie_longest(&finder->trie, TRIE_ROOT, text->bytes, start, text->size, &end);
        *at = end;
        work_charge(work, 10);
        if (token == NO_ID) continue;
        uint8_t options = finder->options[token];
        if (options & SPECIAL && work->plain.all_special) continue;
        if (work->plain.span_count && overlaps(&work->plain, text, start, end)) {
            *at = start + 1; /* A real token may start inside the one that is ordinary text. */
            continue;
        }
        if (options & SINGLE_WORD &&
            (is_before(work, text, start, IS_WORD) || is_at(work, text, end, IS_WORD)))
            continue;
        if (options & LSTRIP)
            for (start = MAX(start, done); start > done && is_before(work, text, start, IS_SPACE);)
                start = char_before(text->bytes, start);
        if (options & RSTRIP)
            for (end = MAX(end, done); is_at(work, text, end, IS_SPACE);)
                end += char_size(text->bytes[end]);
        *match = (Match){start, end, finder->ids[token]};
        return true;
    }
    return false;
}
