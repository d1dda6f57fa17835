/* Finds the ids of a BPE model's merges, with a hash table of its tokens. See merges.h. */
#define _GNU_SOURCE
#include "merges.h"

#include <stdlib.h>

/* A look-up mostly waits for memory, twice, so this many merges are looked up together. */
#define BATCH 32

typedef struct {
    uint32_t hash, id;
    uint32_t start, size; /* in merging->tokens; both 0 in an empty slot */
} Slot;

static uint32_t hash_of(Bytes text) {
    uint64_t hash = text.size, last = 0;
    size_t at = 0;
    for (; at + 8 < text.size; at += 8) hash = mix(hash, load64(text.at + at));
    while (at < text.size) last = last << 8 | text.at[at++];
    return (uint32_t)mix(hash, last);
}

static Slot *slot_at(const Merging *merging, uint32_t place) {
    return (Slot *)merging->slots.data + (place & (merging->slots.size / sizeof(Slot) - 1));
}

/* Returns the text's slot, or the empty slot where it would go. */
static Slot *slot_of(const Merging *merging, Bytes text, uint32_t hash) {
    for (uint32_t place = hash;; place++) {
        Slot *slot = slot_at(merging, place);
        if (!slot->size || (slot->hash == hash && slot->size == text.size &&
                            !memcmp(merging->tokens + slot->start, text.at, text.size)))
            return slot;
    }
}

static uint32_t id_in(const Slot *slot) { return slot->size ? slot->id : NO_ID; }

static uint32_t id_of(const Merging *merging, Bytes text) {
    return id_in(slot_of(merging, text, hash_of(text)));
}

static void make_room(Merging *merging, const uint8_t *tokens, size_t count) {
    merging->tokens = tokens;
    size_t slots = 2;
    while (slots < 2 * count) slots *= 2;
    buffer_zeros(&merging->escape, &merging->slots, slots * sizeof(Slot));
}

static void add_token(Merging *merging, Bytes text, uint32_t id) {
    uint32_t hash = hash_of(text), start = (uint32_t)(text.at - merging->tokens);
    if (text.size) *slot_of(merging, text, hash) = (Slot){hash, id, start, (uint32_t)text.size};
}

void merging_free(Merging *merging) {
    Buffer *all[] = {&merging->slots, &merging->text, &merging->cuts, &merging->ids};
    for (size_t i = 0; i < COUNT(all); i++) buffer_free(all[i]);
}

/* Merges that are listed in JSON. Strings are compared without unescaping them. Equal bytes mean
 * equal strings, and a token that is escaped in two ways is not found, which declines the call. */

typedef struct {
    Escape *escape;
    const uint8_t *at, *end;
} Json;

static void require(Json *json, bool holds) {
    if (!holds) fail(json->escape, DECLINED);
}

/* Skips whitespace. If this character comes next, consumes it and returns true. */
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

/* Reads a merge's left and right token, from either `["a", "b"]` or `"a b"`. */
static void take_merge(Json *json, Bytes sides[2]) {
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
        require(json,
                !memchr(right.at, ' ', right.size) && !memmem(both.at, both.size, "\\u0020", 6));
    }
    sides[0] = left, sides[1] = right;
}

/* Reads a batch of merges, and returns whether more follow. */
static bool take_merges(Merging *merging, Json *json) {
    Bytes texts[3 * BATCH];
    size_t count = 0, size = 0;
    bool goes_on = true;
    for (; goes_on && count < COUNT(texts); count += 3, goes_on = takes(json, ',')) {
        take_merge(json, texts + count);
        size += texts[count].size + texts[count + 1].size;
    }
    uint8_t *joined = buffer_reset(&merging->escape, &merging->text, size);
    for (Bytes *merge = texts; merge < texts + count; joined += merge[2].size, merge += 3) {
        memcpy(joined, merge[0].at, merge[0].size);
        memcpy(joined + merge[0].size, merge[1].at, merge[1].size);
        merge[2] = (Bytes){joined, merge[0].size + merge[1].size};
    }
    uint32_t hashes[COUNT(texts)];
    uint32_t *ids = buffer_extend(&merging->escape, &merging->ids, count * sizeof *ids);
    for (size_t i = 0; i < count; i++)
        __builtin_prefetch(slot_at(merging, hashes[i] = hash_of(texts[i])));
    for (size_t i = 0; i < count; i++)
        __builtin_prefetch(merging->tokens + slot_at(merging, hashes[i])->start);
    for (size_t i = 0; i < count; i++)
        require(json, (ids[i] = id_in(slot_of(merging, texts[i], hashes[i]))) != NO_ID);
    return goes_on;
}

static void read_listed(Merging *merging, Bytes vocabulary, size_t count, Bytes merges) {
    Json json = {&merging->escape, vocabulary.at, vocabulary.at + vocabulary.size};
    require(&json, vocabulary.size <= UINT32_MAX);
    make_room(merging, vocabulary.at, count);
    for (size_t i = 0; i < count; i++) {
        require(&json, takes(&json, i ? ',' : '{'));
        Bytes text = take_string(&json);
        add_token(merging, text, take_id(&json));
    }
    require(&json, takes(&json, '}'));

    json = (Json){&merging->escape, merges.at, merges.at + merges.size};
    require(&json, takes(&json, '['));
    while (take_merges(merging, &json)) {}
    require(&json, takes(&json, ']'));
}

Status merges_listed(Merging *merging, Bytes vocabulary, size_t count, Bytes merges) {
    if (setjmp(merging->escape.start)) return merging->escape.status;
    read_listed(merging, vocabulary, count, merges);
    return DONE;
}

/* Merges that are derived from a vocabulary. */

/* One way to split a token into two others. */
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
    make_room(merging, tokens.bytes, tokens.count);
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
