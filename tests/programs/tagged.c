// An allocator whose pointers have a tag in their top byte, as arm64 allows. It gives back half of one block by such
// a pointer, frees another under a new tag, and keeps 8 MiB.
#include "common.h"

static void *with_tag(void *pointer, uintptr_t tag) { return (void *)((uintptr_t)pointer << 8 >> 8 | tag << 56); }

__attribute__((noipa)) void *take(size_t size) { return with_tag(untouched(size), 0x5a); }
__attribute__((noipa)) void give_back(void *block) { CHECK(munmap(block, 4 * MIB) == 0); }

FRAME void freed(void) { give_back(with_tag(write_pages(take(4 * MIB), 4 * MIB), 0x33)), opaque(NULL); }
FRAME void kept(void) { CHECK(madvise(write_pages(take(16 * MIB), 16 * MIB), 8 * MIB, MADV_DONTNEED) == 0); }
FRAME void last(void) { opaque(resident(12 * MIB)); }

int main(void) {
    CHECK(prctl(PR_SET_TAGGED_ADDR_CTRL, PR_TAGGED_ADDR_ENABLE, 0, 0, 0) == 0);
    freed();
    kept();
    last();
    _exit(0);
}
