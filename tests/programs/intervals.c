// Splits, replaces, moves and removes mappings, ending at its peak with 200 MiB of them.
#include "common.h"

int main(void) {
    char *start = mremap(untouched(8 * MIB), 8 * MIB, 100 * MIB, MREMAP_MAYMOVE);
    CHECK(start != MAP_FAILED);
    CHECK(mmap(start + 10 * MIB, 20 * MIB, PROT_READ, ANONYMOUS | MAP_FIXED, -1, 0) == start + 10 * MIB);
    CHECK(munmap(start + 40 * MIB, 10 * MIB) == 0);
    // Across three mappings and the hole, leaving 5 MiB and 35 MiB.
    CHECK(munmap(start + 5 * MIB, 60 * MIB) == 0);
    CHECK(mmap(NULL, SIZE_MAX / 4, PROT_READ, ANONYMOUS, -1, 0) == MAP_FAILED && munmap(start + 1, MIB) != 0);
    CHECK((intptr_t)sbrk(90 * MIB) != -1 && (intptr_t)sbrk(-(intptr_t)(60 * MIB)) != -1);
    untouched(130 * MIB);
    return 0;
}
