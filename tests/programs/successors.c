// 40 children in turn touch 8 MiB or 1 MiB. Each gets the kernel's structures that the one before has just freed.
#include "common.h"

static void large(void) { resident(8 * MIB); }
static void small(void) { resident(MIB); }

int main(void) {
    for (int turn = 0; turn < 40; turn++) in_children(1, turn % 2 ? small : large);
    return 0;
}
