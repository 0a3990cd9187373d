// Takes 3,000 bytes from a pool through functions of its own, and gives 1,000 back.
#include "common.h"

static char pool[8192];
static size_t used;

FRAME void *take(size_t size) { return pool + (used += size) - size; }
FRAME void give_back(void *block) { opaque(block); }

int main(void) {
    give_back(take(1000));
    opaque(take(2000));
    return 0;
}
