/* Running a pattern's two automata over a text: linear time, no backtracking and no branches. */
#include "work.h"

/* A move waits for the load before it, so one automaton leaves the processor idle. The text is
 * cut into lanes that run side by side, each from a guessed state. */
#define LANES 6
#define MOVES 4 /* that a lane takes at a time, and that fill a uint32_t */
#define SHORTEST_LANE 24

static ALWAYS_INLINE uint8_t next_state(const uint8_t *table, uint8_t input, size_t state) {
    const uint8_t *row = table + ((size_t)input << 8);
    __asm__("" : "+r"(row)); /* or the sum is regrouped, and an addition waits for the state */
    return row[state];
}

/* `in` and `out` point at the first byte to read, and `direction` is 1 or -1. */
static ALWAYS_INLINE void run(const uint8_t *table, uint8_t first_state, const uint8_t *in,
                              uint8_t *out, ptrdiff_t size, ptrdiff_t direction) {
    ptrdiff_t lane = size / LANES < SHORTEST_LANE ? 0 : size / LANES / MOVES * MOVES;
    size_t states[LANES] = {first_state};
    for (ptrdiff_t done = 0; done < lane; done += MOVES)
        for (int i = 0; i < LANES; i++) {
            /* Loads and stores are what is scarce, so a lane's states go out in one store. */
            ptrdiff_t at = (i * lane + done) * direction;
            uint32_t packed = 0;
            for (int move = 0; move < MOVES; move++) {
                states[i] = next_state(table, in[at + move * direction], states[i]);
                packed |= (uint32_t)states[i] << 8 * (direction < 0 ? MOVES - 1 - move : move);
            }
            memcpy(out + at - (direction < 0 ? MOVES - 1 : 0), &packed, MOVES);
        }

    /* Each guess is put right by going on from the lane before until the two agree, which takes a
     * few bytes. No byte is redone twice. What is left past the last lane is run in the same way.
     */
    ptrdiff_t at = 0;
    for (int i = 1; i <= LANES; i++) {
        at = MAX(at, i * lane);
        for (uint8_t state = at ? out[(at - 1) * direction] : first_state; at < size; at++) {
            state = next_state(table, in[at * direction], state);
            if (at < LANES * lane && state == out[at * direction]) break;
            out[at * direction] = state;
        }
    }
}

void machine_run(Work *work, const Machine *machine, const Text *text, uint8_t *marks) {
    uint8_t *symbols = buffer_reset(&work->escape, &work->symbols, MIN(text->size, STRETCH));
    /* Between the two passes, `marks` has the states of the first. */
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
