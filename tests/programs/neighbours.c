// Two calls map memory that the kernel merges into one region. One touches 24 MiB, and the other every other page of 16.
#include "common.h"

FRAME void dense(void) { opaque(resident(24 * MIB)); }

FRAME void striped(void) {
    char *start = untouched(16 * MIB);
    for (size_t at = 0; at < 16 * MIB; at += 2 * PAGE) write_pages(start + at, PAGE);
}

FRAME void gone(void) { CHECK(munmap(resident(20 * MIB), 20 * MIB) == 0); }

int main(void) {
    gone();
    dense();
    striped();
    return 0;
}
