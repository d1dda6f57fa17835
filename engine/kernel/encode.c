/* Encodes a text from start to finish. This is the C version of Pipeline in _pipeline/general.py.
 *
 * Read it from the bottom. encode_text finds the added tokens in the raw text, encode_raw runs the
 * normalizer on the text between them, encode_normalized runs the pre-tokenizer, and put_pieces
 * passes the words to words.c. */
#include <stdlib.h>

#include "bpe.h"

/* Looking up words is fast only for many at once. So the words of a text that is shorter than this
 * wait in a queue, and are looked up together with later words. */
#define SHORT_STRETCH 1024
#define MOST_WAITING (16 << 10)

static void flush_waiting(Work *work) {
    Spans words = {work->waiting.data, (uint32_t *)work->waiting_starts.data,
                   (uint32_t *)work->waiting_ends.data, value_count(&work->waiting_starts)};
    words_encode(work, words, &work->ids, NULL);
    work->waiting.size = work->waiting_starts.size = work->waiting_ends.size = 0;
}

static void add_shifted(Work *work, Buffer *to, const uint32_t *values, size_t count) {
    uint32_t *out = buffer_extend(&work->escape, to, count * sizeof *out);
    for (size_t i = 0, shift = work->waiting.size; i < count; i++)
        out[i] = values[i] + (uint32_t)shift;
}

/* Encodes the words, or queues them. `size` is the size of the text that they are in. */
static void put_ids(Work *work, Spans words, size_t size) {
    if (size >= SHORT_STRETCH || work->waiting.size >= MOST_WAITING) flush_waiting(work);
    if (size >= SHORT_STRETCH) return words_encode(work, words, &work->ids, NULL);
    add_shifted(work, &work->waiting_starts, words.starts, words.count);
    add_shifted(work, &work->waiting_ends, words.ends, words.count);
    buffer_add(&work->escape, &work->waiting, words.bytes, size);
}

/* Records a string for the next token, or in WORDS mode a word. */
static void put_spelling(Work *work, const uint8_t *bytes, size_t size) {
    buffer_push(&work->escape, &work->spellings, (uint32_t)value_count(&work->ids));
    buffer_push(&work->escape, &work->spellings, (uint32_t)size);
    buffer_add(&work->escape, &work->spellings, bytes, size);
}

static void put_aligned(Work *work, const Text *text, uint32_t id, size_t start, size_t end) {
    buffer_push(&work->escape, &work->ids, id);
    buffer_push(&work->escape, &work->starts, text->origins[start]);
    buffer_push(&work->escape, &work->ends, text->origins[end - 1] + 1);
    buffer_push(&work->escape, &work->words, work->word_count);
    work_charge(work, 8);
}

static void put_aligned_words(Work *work, const Text *text, Spans words) {
    const Model *model = &work->program->model;
    uint32_t *bounds =
        buffer_reset(&work->escape, &work->token_bounds, words.count * sizeof *bounds);
    work->tokens.size = 0;
    words_encode(work, words, &work->tokens, bounds);
    const Token *tokens = (Token *)work->tokens.data;
    for (size_t word = 0, i = 0; word < words.count; word++, work->word_count++)
        for (; i < bounds[word] / TOKEN_VALUES; i++) {
            size_t start = words.starts[word] + tokens[i].start,
                   end = words.starts[word] + tokens[i].end;
            if (model->kind == UNIGRAM && tokens[i].id == model->unknown_id)
                put_spelling(work, text->bytes + start, end - start);
            put_aligned(work, text, tokens[i].id, start, end);
        }
}

static void put_added(Work *work, const Text *text, Match match) {
    if (work->mode == IDS) {
        /* The id goes through the queue of words, which keeps it in order with the waiting ones. */
        uint8_t word[1 + sizeof match.id] = {KNOWN_ID};
        memcpy(word + 1, &match.id, sizeof match.id);
        const uint32_t ends[] = {0, sizeof word};
        return put_ids(work, (Spans){word, ends, ends + 1, 1}, sizeof word);
    }
    put_spelling(work, text->bytes + match.start, match.end - match.start);
    put_aligned(work, text, match.id, match.start, match.end);
    work->word_count++;
}

/* Runs a range of ops on the text, which starts as one piece. They write to the two stores in
 * turn. */
static void run_ops(Work *work, size_t first, size_t last, Text *text, Store stores[2]) {
    text->marks = buffer_zeros(&work->escape, &work->marks, text->size);
    text->marks[0] = CUT;
    for (size_t i = first; i < last && text->size; i++) {
        const Op *op = &work->program->ops[i];
        Store *spare = &stores[text->bytes == stores[0].bytes.data];
        switch (op->kind) {
        case CHAR_MAP:
        case NORMAL_FORM:
        case CHARSMAP: op_rewrite(work, op, text, spare); break;
        case REPLACE: op_replace(work, op, text, spare); break;
        case PREFIX: op_prefix(work, op, text, spare); break;
        case SPLIT: op_split(work, op, text); break;
        case SPELL: op_spell(work, op, text, spare); break;
        case ASKED_REPLACE:
        case ASKED_SPLIT: op_asked(work, op, text, spare); break;
        }
    }
}

/* Outputs the text's pieces as the mode requires. The text must start at the start of a piece. */
static void put_pieces(Work *work, Text text) {
    const Program *program = work->program;
    size_t count = find_cuts(work, text.marks, text.size);
    const uint32_t *starts = (uint32_t *)work->cuts.data, *ends = starts + 1;

    if (program->drops_pieces) {
        uint32_t *kept_starts =
            buffer_reset(&work->escape, &work->piece_starts, count * sizeof *starts);
        uint32_t *kept_ends = buffer_reset(&work->escape, &work->piece_ends, count * sizeof *ends);
        size_t kept = 0;
        for (size_t i = 0; i < count; i++) {
            kept_starts[kept] = starts[i];
            kept_ends[kept] = ends[i];
            kept += !(text.marks[starts[i]] & DROP);
        }
        starts = kept_starts, ends = kept_ends, count = kept;
    }

    Spans words = {text.bytes, starts, ends, count};
    switch (work->mode) {
    case IDS: put_ids(work, words, text.size); break;
    case ALIGNED: put_aligned_words(work, &text, words); break;
    case WORDS:
        for (size_t i = 0; i < count; i++)
            put_spelling(work, text.bytes + starts[i], ends[i] - starts[i]);
        break;
    }
}

static Text slice(const Text *text, size_t start, size_t end) {
    const uint32_t *origins = text->origins ? text->origins + start : NULL;
    return (Text){text->bytes + start, text->marks ? text->marks + start : NULL, origins,
                  end - start, text->opens_input && !start};
}

static void encode_normalized(Work *work, Text text) {
    const Program *program = work->program;
    run_ops(work, program->normalizer_ops, program->op_count, &text, work->splitting);
    if (work->mode == IDS && program->model.bpe.gaps) bpe_cut_at_gaps(work, &text);
    for (size_t start = 0, end; start < text.size; start = end) {
        end = MIN(start + STRETCH, text.size);
        while (end < text.size && !(text.marks[end] & CUT)) end++;
        put_pieces(work, slice(&text, start, end));
    }
}

/* Outputs the added tokens, and passes the text between them to `encode_between`. */
static void split_added(Work *work, const Finder *finder, const Text *text,
                        void (*encode_between)(Work *, Text)) {
    size_t at = 0, done = 0;
    Match match;
    while (work->mode != WORDS && finder_next(work, finder, text, &at, done, &match)) {
        if (done < match.start) encode_between(work, slice(text, done, match.start));
        if (match.start < match.end) put_added(work, text, match);
        done = match.end;
        work_charge(work, 50);
    }
    if (done < text->size) encode_between(work, slice(text, done, text->size));
}

static void encode_raw(Work *work, Text text) {
    const Program *program = work->program;
    if (program->normalizer_ops)
        run_ops(work, 0, program->normalizer_ops, &text, work->normalizing);
    split_added(work, &program->normalized, &text, encode_normalized);
}

/* Does what encode_raw does, but uses the segment cache if the ids depend only on these bytes. */
static void encode_segment(Work *work, Text text) {
    bool may_be_plain = work->plain.span_count || work->plain.all_special;
    if (text.size < SHORTEST_SEGMENT || text.opens_input ||
        (may_be_plain && work->program->normalized.texts.count))
        return encode_raw(work, text);
    segments_prepare(&work->escape, &work->segments, work->segment_bytes);
    Bytes bytes = {text.bytes, text.size};
    work_charge(work, text.size / 4);
    Slot *slot = segments_note(&work->segments, bytes);
    if (!slot) return encode_raw(work, text);
    flush_waiting(work);
    if (segments_get(&work->escape, &work->segments, slot, bytes, &work->ids)) return;
    size_t start = work->ids.size;
    encode_raw(work, text);
    flush_waiting(work);
    if (start < work->ids.size)
        segments_put(&work->segments, slot, bytes,
                     (Bytes){work->ids.data + start, work->ids.size - start});
}

static void encode_text(Work *work, const uint8_t *bytes, size_t size) {
    Text text = {.bytes = bytes, .size = size, .opens_input = true};
    if (work->mode == ALIGNED || work->program->needs_origins || work->plain.span_count) {
        uint32_t *origins = buffer_reset(&work->escape, &work->origins, size * sizeof *origins);
        uint32_t seen = 0;
        for (size_t at = 0, end; at < size; work_charge(work, end - at), at = end) {
            end = MIN(at + STRETCH, size);
            for (size_t i = at; i < end; i++) origins[i] = (seen += !is_continuation(bytes[i])) - 1;
        }
        text.origins = origins;
    }
    split_added(work, &work->program->raw, &text,
                work->segment_bytes ? encode_segment : encode_raw);
    if (work->mode == IDS) flush_waiting(work);
}

static void encode_texts(Work *work) {
    Strings texts = {work->texts.data, (uint32_t *)work->text_offsets.data,
                     value_count(&work->text_offsets) - 1};
    work->ids.size = work->starts.size = work->ends.size = work->words.size = 0;
    work->waiting.size = work->waiting_starts.size = work->waiting_ends.size = 0;
    work->lengths.size = work->spellings.size = work->word_count = 0;
    if (work->mode != WORDS) words_prepare(work);
    for (size_t i = 0; i < texts.count; i++) {
        size_t first = value_count(&work->ids);
        if (work->before.size)
            buffer_add(&work->escape, &work->ids, work->before.at, work->before.size);
        encode_text(work, string_at(&texts, i), string_size(&texts, i));
        if (work->after.size)
            buffer_add(&work->escape, &work->ids, work->after.at, work->after.size);
        buffer_push(&work->escape, &work->lengths, (uint32_t)(value_count(&work->ids) - first));
    }
}

Status work_encode(Work *work) {
    if (setjmp(work->escape.start)) return work->escape.status;
    encode_texts(work);
    return DONE;
}

#define STORE(store) &(store).bytes, &(store).marks, &(store).origins

void work_trim(Work *work, size_t limit) {
    Buffer *const buffers[] = {
        // clang-format off
        &work->texts, &work->text_offsets,
        &work->ids, &work->starts, &work->ends, &work->words, &work->lengths, &work->spellings,
        &work->marks, &work->origins, STORE(work->normalizing[0]), STORE(work->normalizing[1]),
        &work->waiting, &work->waiting_starts, &work->waiting_ends,
        STORE(work->splitting[0]), STORE(work->splitting[1]),
        &work->symbols, &work->ahead, &work->matches, &work->cuts,
        &work->piece_starts, &work->piece_ends, &work->tokens, &work->token_bounds,
        &work->windows[0], &work->windows[1], &work->found[0], &work->found[1],
        &work->part_starts, &work->part_ends, &work->part_bounds, &work->answer,
        &work->scratch[0], &work->scratch[1], &work->scratch[2],
        // clang-format on
    };
    _Static_assert(COUNT(buffers) * sizeof(Buffer) == sizeof(Work) - offsetof(Work, texts),
                   "a buffer of Work is not listed");
    for (size_t i = 0; i < COUNT(buffers); i++)
        if (buffers[i]->capacity > limit) buffer_free(buffers[i]);
}

void work_free(Work *work) {
    work_trim(work, 0);
    cache_free(&work->caches[IDS]);
    cache_free(&work->caches[ALIGNED]);
    segments_free(&work->segments);
}
