// Reserves 8 GiB and opens 24 MiB of it, and asks the heap for 1 GiB of which it touches 16 MiB.
#include "common.h"

FRAME void sparse(void) { opaque(write_pages(calloc(1024, MIB), 16 * MIB)); }

int main(void) {
    CHECK(mprotect(mapping(8192 * MIB, PROT_NONE, ANONYMOUS | MAP_NORESERVE, -1) + MIB, 24 * MIB, READ_WRITE) == 0);
    sparse();
    return 0;
}
