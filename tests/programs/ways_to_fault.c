// Each function ends up with 8 MiB resident, in a way of its own.
#include "common.h"

#define SIZE (8 * MIB)

FRAME void by_system_call(void) { CHECK(read(open("/dev/zero", O_RDONLY), untouched(SIZE), SIZE) == SIZE); }
FRAME void by_populate(void) { opaque(mapping(SIZE, READ_WRITE, ANONYMOUS | MAP_POPULATE, -1)); }
FRAME void by_advice(void) { CHECK(madvise(untouched(2 * SIZE), SIZE, MADV_POPULATE_WRITE) == 0); }
FRAME void after_discard(void) { CHECK(madvise(resident(2 * SIZE), SIZE, MADV_DONTNEED) == 0); }
FRAME void after_partial_unmap(void) { CHECK(munmap(resident(2 * SIZE) + MIB, SIZE) == 0); }

FRAME void after_moving(void) {
    CHECK(mremap(resident(SIZE), SIZE, 2 * SIZE, MREMAP_MAYMOVE | MREMAP_FIXED, untouched(2 * SIZE)) != MAP_FAILED);
}

FRAME void by_huge_pages(void) {
    prctl(PR_SET_THP_DISABLE, 0, 0, 0, 0);
    char *start = untouched(2 * SIZE);
    start += -(uintptr_t)start % (2 * MIB);
    madvise(start, SIZE, MADV_HUGEPAGE);
    write_pages(start, SIZE);
    prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0);
}

FRAME void on_the_stack(void) {
    char frame[SIZE / 2];
    write_pages(frame, sizeof frame);
}

int main(void) {
    after_discard();
    after_partial_unmap();
    after_moving();
    by_system_call();
    by_advice();
    by_huge_pages();
    on_the_stack();
    by_populate();
    _exit(0);
}
