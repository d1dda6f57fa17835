#include "merges.h"

#include <stdlib.h>

typedef struct {
    Bytes text;
    uint32_t id;
} Entry;

/* Most of a probe's cost is a miss in the processor's cache, so a slot says nearly all. */
typedef struct {
    uint32_t hash;
    uint32_t entry; /* its index, plus one */
} Slot;

static uint32_t hash_of(Bytes text) {
    uint64_t hash = text.size, last = 0;
    size_t at = 0;
    for (; at + 8 < text.size; at += 8) hash = mix(hash, load64(text.at + at));
    while (at < text.size) last = last << 8 | text.at[at++];
    return (uint32_t)mix(hash, last);
}

/* The text's slot, or the empty one where it would go. */
static Slot *slot_of(const Merging *merging, Bytes text) {
    const Entry *entries = (Entry *)merging->tokens.data;
    Slot *slots = (Slot *)merging->slots.data;
    uint32_t hash = hash_of(text), mask = (uint32_t)(merging->slots.size / sizeof *slots - 1);
    for (uint32_t at = hash;; at++) {
        Slot *slot = &slots[at & mask];
        if (!slot->entry) return slot;
        if (slot->hash != hash) continue;
        Bytes other = entries[slot->entry - 1].text;
        if (other.size == text.size && !memcmp(other.at, text.at, text.size)) return slot;
    }
}

static uint32_t id_of(const Merging *merging, Bytes text) {
    uint32_t entry = slot_of(merging, text)->entry;
    return entry ? ((Entry *)merging->tokens.data)[entry - 1].id : NO_ID;
}

static void make_room(Merging *merging, size_t count) {
    size_t slots = 2;
    while (slots < 2 * count) slots *= 2;
    buffer_zeros(&merging->escape, &merging->slots, slots * sizeof(Slot));
}

static void add_token(Merging *merging, Bytes text, uint32_t id) {
    buffer_add(&merging->escape, &merging->tokens, &(Entry){text, id}, sizeof(Entry));
    *slot_of(merging, text) =
        (Slot){hash_of(text), (uint32_t)(merging->tokens.size / sizeof(Entry))};
}

void merging_free(Merging *merging) {
    Buffer *all[] = {&merging->tokens, &merging->slots, &merging->text, &merging->cuts,
                     &merging->ids};
    for (size_t i = 0; i < COUNT(all); i++) buffer_free(all[i]);
}

/* Merges that JSON lists. Strings are left escaped: texts that are equal so are equal. */

typedef struct {
    Escape *escape;
    const uint8_t *at, *end;
} Json;

static void require(Json *json, bool holds) {
    if (!holds) fail(json->escape, DECLINED);
}

/* Passes over white space, and then over this character if it is there. */
static bool takes(Json *json, uint8_t character) {
    while (json->at < json->end && *json->at <= ' ') json->at++;
    bool is_there = json->at < json->end && *json->at == character;
    json->at += is_there;
    return is_there;
}

static Bytes take_string(Json *json) {
    require(json, takes(json, '"'));
    const uint8_t *start = json->at, *at = start;
    while (at < json->end - 1 && *at != '"') at += 1 + (*at == '\\');
    require(json, at < json->end);
    json->at = at + 1;
    return (Bytes){start, (size_t)(at - start)};
}

static uint32_t take_id(Json *json) {
    require(json, takes(json, ':') && !takes(json, '-'));
    uint32_t id = 0;
    for (; json->at < json->end && *json->at >= '0' && *json->at <= '9'; json->at++) {
        require(json, id < INT32_MAX / 10);
        id = id * 10 + (uint32_t)(*json->at - '0');
    }
    return id;
}

static void take_merge(Merging *merging, Json *json) {
    Bytes left, right;
    if (takes(json, '[')) {
        left = take_string(json);
        require(json, takes(json, ','));
        right = take_string(json);
        require(json, takes(json, ']'));
    } else {
        Bytes both = take_string(json);
        const uint8_t *space = memchr(both.at, ' ', both.size);
        require(json, space && (both.size < 8 || memcmp(both.at, "#version", 8)));
        left = (Bytes){both.at, (size_t)(space - both.at)};
        right = (Bytes){space + 1, both.size - left.size - 1};
        require(json, !memchr(right.at, ' ', right.size));
    }
    merging->text.size = 0;
    buffer_add(&merging->escape, &merging->text, left.at, left.size);
    buffer_add(&merging->escape, &merging->text, right.at, right.size);
    Bytes merged = {merging->text.data, merging->text.size};
    uint32_t ids[] = {id_of(merging, left), id_of(merging, right), id_of(merging, merged)};
    require(json, ids[0] != NO_ID && ids[1] != NO_ID && ids[2] != NO_ID);
    buffer_add(&merging->escape, &merging->ids, ids, sizeof ids);
}

static void read_listed(Merging *merging, Bytes vocabulary, size_t count, Bytes merges) {
    Json json = {&merging->escape, vocabulary.at, vocabulary.at + vocabulary.size};
    make_room(merging, count);
    for (size_t i = 0; i < count; i++) {
        require(&json, takes(&json, i ? ',' : '{'));
        Bytes text = take_string(&json);
        add_token(merging, text, take_id(&json));
    }
    require(&json, takes(&json, '}'));

    json = (Json){&merging->escape, merges.at, merges.at + merges.size};
    require(&json, takes(&json, '['));
    do take_merge(merging, &json);
    while (takes(&json, ','));
    require(&json, takes(&json, ']'));
}

Status merges_listed(Merging *merging, Bytes vocabulary, size_t count, Bytes merges) {
    if (setjmp(merging->escape.start)) return merging->escape.status;
    read_listed(merging, vocabulary, count, merges);
    return DONE;
}

/* Merges that a vocabulary implies. */

typedef struct {
    uint32_t rank, left_chars, token;
    uint32_t ids[3];
} Cut;

static int by_rank(const void *first, const void *second) {
    const Cut *a = first, *b = second;
    if (a->rank != b->rank) return a->rank < b->rank ? -1 : 1;
    if (a->left_chars != b->left_chars) return a->left_chars > b->left_chars ? -1 : 1;
    return a->token < b->token ? -1 : 1;
}

static void find_possible(Merging *merging, Strings tokens, const uint32_t *ids,
                          const uint32_t *ranks) {
    make_room(merging, tokens.count);
    for (size_t i = 0; i < tokens.count; i++)
        add_token(merging, (Bytes){string_at(&tokens, i), string_size(&tokens, i)}, ids[i]);
    for (uint32_t i = 0; i < tokens.count; i++) {
        const uint8_t *text = string_at(&tokens, i);
        Cut cut = {ranks ? ranks[i] : 0, 0, i, {[2] = ids[i]}};
        for (size_t at = 1, size = string_size(&tokens, i); at < size; at++) {
            if (is_continuation(text[at])) continue;
            cut.left_chars++;
            if ((cut.ids[0] = id_of(merging, (Bytes){text, at})) != NO_ID &&
                (cut.ids[1] = id_of(merging, (Bytes){text + at, size - at})) != NO_ID)
                buffer_add(&merging->escape, &merging->cuts, &cut, sizeof cut);
        }
    }
    Cut *cuts = (Cut *)merging->cuts.data;
    size_t count = merging->cuts.size / sizeof *cuts;
    if (ranks && count) qsort(cuts, count, sizeof *cuts, by_rank);
    for (size_t i = 0; i < count; i++)
        buffer_add(&merging->escape, &merging->ids, cuts[i].ids, sizeof cuts->ids);
}

Status merges_possible(Merging *merging, Strings tokens, const uint32_t *ids,
                       const uint32_t *ranks) {
    if (setjmp(merging->escape.start)) return merging->escape.status;
    find_possible(merging, tokens, ids, ranks);
    return DONE;
}
