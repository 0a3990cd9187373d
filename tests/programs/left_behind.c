// Two children in turn fill one half each of 64 MiB of shared memory. No process ever has more than 32 MiB of it.
#include "common.h"

static char *half;

static void fill(void) { write_pages(half, 32 * MIB); }

int main(void) {
    half = mapping(64 * MIB, READ_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1);
    in_children(1, fill);
    half += 32 * MIB;
    in_children(1, fill);
    return 0;
}
