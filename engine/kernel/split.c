/* Runs a pattern's two automata over a text, in linear time and without backtracking. */
#include "work.h"

/* Each transition waits for the load before it, so a single automaton leaves the processor mostly
 * idle. The text is therefore divided into lanes that run interleaved, each from a guessed
 * state. */
#define LANES 8
#define LANE 120
#define SHORTEST_LANE 12
#define TWICE(state) ((size_t)(state)*0x101)

/* `in` and `out` point at the first byte to read, and `direction` is 1 or -1. */
static ALWAYS_INLINE void run_lanes(const uint16_t *table, uint8_t first_state, const uint8_t *in,
                                    uint8_t *out, ptrdiff_t lane, ptrdiff_t direction) {
    size_t states[LANES] = {TWICE(first_state)};
    for (ptrdiff_t done = 0; done < lane; done++)
        for (ptrdiff_t i = 0; i < LANES; i++) {
            ptrdiff_t at = (i * lane + done) * direction;
            out[at] = (uint8_t)(states[i] = table[states[i] ^ in[at]]);
        }
    /* Correct each guess by continuing from the previous lane until the two states agree, which
     * usually takes a few bytes. No byte is corrected twice. */
    for (ptrdiff_t i = 1, at = 0; i < LANES; i++) {
        at = MAX(at, i * lane);
        for (size_t state = TWICE(out[(at - 1) * direction]); at < LANES * lane; at++) {
            state = table[state ^ in[at * direction]];
            if ((uint8_t)state == out[at * direction]) break;
            out[at * direction] = (uint8_t)state;
        }
    }
}

static ALWAYS_INLINE void run(const uint16_t *table, uint8_t state, const uint8_t *in, uint8_t *out,
                              ptrdiff_t size, ptrdiff_t direction) {
    for (ptrdiff_t lane; (lane = MIN(size / LANES, LANE)) >= SHORTEST_LANE; size -= LANES * lane) {
        /* With a constant length, the compiler needs no register for each lane's position. */
        if (lane == LANE)
            run_lanes(table, state, in, out, LANE, direction);
        else
            run_lanes(table, state, in, out, lane, direction);
        in += LANES * lane * direction, out += LANES * lane * direction;
        state = out[-direction];
    }
    for (size_t wide = TWICE(state); size--; in += direction, out += direction)
        *out = (uint8_t)(wide = table[wide ^ *in]);
}

void machine_run(Work *work, const Machine *machine, const Text *text, uint8_t *marks) {
    uint8_t *symbols = buffer_reset(&work->escape, &work->symbols, MIN(text->size, STRETCH));
    /* Between the two passes, `marks` holds the states of the backward pass. */
    for (size_t end = text->size, size; end; end -= size) {
        size = MIN(end, STRETCH);
        work_charge(work, size / 2);
        scanner.classify(machine->classes, text->bytes + end - size, text->marks + end - size, size,
                         symbols);
        run(machine->backward, end < text->size ? marks[end] : 0, symbols + size - 1,
            marks + end - 1, (ptrdiff_t)size, -1);
    }
    for (size_t at = 0, size; at < text->size; at += size) {
        size = MIN(text->size - at, STRETCH);
        work_charge(work, size / 2);
        memcpy(symbols, marks + at, size);
        run(machine->forward, at ? marks[at - 1] : 0, symbols, marks + at, (ptrdiff_t)size, 1);
    }
}
