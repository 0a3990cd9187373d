// `random_stacks COUNT` allocates and frees 8 bytes under COUNT stacks of 60 frames, each of which is one of two.
// After the first 100, it takes 15 MiB and waits for input. From 16 MiB on, its heap figures would be approximate.
#include "common.h"

FRAME void left(uint64_t path, int depth);
FRAME void right(uint64_t path, int depth);

FRAME void leaf(void) {
    free(opaque(malloc(8)));
    opaque(NULL);
}

static inline __attribute__((always_inline)) void descend(uint64_t path, int depth) {
    if (depth == 0) leaf();
    else (path & 1 ? left : right)(path >> 1, depth - 1);
    opaque(NULL);
}

FRAME void left(uint64_t path, int depth) { descend(path, depth); }
FRAME void right(uint64_t path, int depth) { descend(path, depth); }

int main(int count, char **arguments) {
    CHECK(count == 2);
    for (uint64_t stack = 1, last = strtoul(arguments[1], NULL, 10); stack <= last; stack++) {
        descend(stack * 0x9e3779b97f4a7c15 >> 4, 60);
        if (stack != 100) continue;
        resident(15 * MIB);
        await_input();
    }
    return 0;
}
