// Touches 128 MiB, then gives one half back with MADV_DONTNEED and the other with MADV_FREE.
#include "common.h"

int main(void) {
    char *start = resident(128 * MIB);
    CHECK(madvise(start, 64 * MIB, MADV_DONTNEED) == 0 && madvise(start + 64 * MIB, 64 * MIB, MADV_FREE) == 0);
    return 0;
}
