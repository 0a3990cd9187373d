// Touches 64 MiB, has it swapped out, and touches 32 MiB more.
#include "common.h"

int main(void) {
    CHECK(madvise(resident(64 * MIB), 64 * MIB, MADV_PAGEOUT) == 0);
    resident(32 * MIB);
    return 0;
}
