// Call sites that hold, gave up, and only asked for memory.
#include "common.h"

FRAME void *gone(void) { return write_pages(malloc(20 * MIB), 20 * MIB); }
FRAME void *sparse(void) { return write_pages(calloc(256, MIB), 8 * MIB); }
FRAME void *dense(void) { return write_pages(malloc(32 * MIB), 32 * MIB); }
FRAME void *brief(void) { return opaque(malloc(10)); }
FRAME void *mapped(void) { return resident(4 * MIB); }

static inline __attribute__((always_inline)) void inlined(void) { opaque(dense()); }

int main(void) {
    free(gone());
    for (int round = 0; round < 100; round++) free(brief());
    opaque(sparse());
    opaque(mapped());
    inlined();
    return 0;
}
