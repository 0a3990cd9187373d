// After a byte of input, makes calls that fail or that change no total, and waits for another byte. It needs the file `data`.
#include "common.h"

#include <sys/resource.h>

static void *volatile last;

// It ends up with 4 MiB of the file locked.
FRAME void locked(void) {
    int file = open("data", O_RDONLY);
    char *start = read_pages(mapping(16 * MIB, PROT_READ, MAP_SHARED, file), 16 * MIB);
    CHECK(setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){8 * MIB, 8 * MIB}) == 0 && setuid(65534) == 0);
    CHECK(mlock(start, 4 * MIB) == 0 && mlock(start, 16 * MIB) == -1 && mlockall(MCL_CURRENT) == -1);
    CHECK(mmap(start, 4 * MIB, READ_WRITE, MAP_SHARED | MAP_FIXED, file, 0) == MAP_FAILED);
    last = NULL;
}

// 16 MiB
FRAME void kept(void) {
    char *start = resident(16 * MIB), *gone = untouched(MIB);
    CHECK(munmap(gone, MIB) == 0 && mremap(gone, MIB, MIB, MREMAP_MAYMOVE | MREMAP_FIXED, gone - 64 * MIB) == MAP_FAILED);
    CHECK(madvise(start, 16 * MIB, MADV_REMOVE) == -1);
    last = NULL;
}

// 8 MiB, in one of two mappings of that size.
FRAME void moved(void) {
    char *from = resident(8 * MIB), *to = mapping(8 * MIB, PROT_NONE, ANONYMOUS, -1);
    CHECK((last = mremap(from, 8 * MIB, 8 * MIB, MREMAP_MAYMOVE | MREMAP_FIXED | MREMAP_DONTUNMAP, to)) == to);
}

// Only the first 8 MiB become accessible.
FRAME void opened_in_part(void) {
    char *start = mapping(64 * MIB, PROT_NONE, ANONYMOUS, -1);
    CHECK(munmap(start + 8 * MIB, MIB) == 0 && mprotect(start, 64 * MIB, READ_WRITE) == -1);
    last = NULL;
}

int main(void) {
    say("ready\n");
    await_input();
    locked();
    kept();
    moved();
    opened_in_part();
    say("changed\n");
    await_input();
}
