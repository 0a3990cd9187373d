// After a byte of input, changes its mappings with every kind of call, some of which fail, and waits for another byte.
// Each function ends up holding the MiB that its comment says.
#include "common.h"

#include <sys/shm.h>

static void *volatile last;

// 6
FRAME void unmapped_in_part(void) { CHECK(munmap(resident(9 * MIB) + 2 * MIB, 3 * MIB) == 0), last = NULL; }

// 5
FRAME void populated(void) { last = mapping(5 * MIB, READ_WRITE, ANONYMOUS | MAP_POPULATE, -1); }

// 7. Its neighbour makes it move.
FRAME void moved(void) {
    char *start = untouched(3 * MIB);
    write_pages(start, 2 * MIB);
    last = mremap(start, 2 * MIB, 7 * MIB, MREMAP_MAYMOVE);
    CHECK(last != MAP_FAILED && last != start);
    write_pages(last, 7 * MIB);
}

// 2
FRAME void shrunk(void) { CHECK((last = mremap(resident(8 * MIB), 8 * MIB, 2 * MIB, 0)) != MAP_FAILED); }

// 3
FRAME void committed(void) {
    char *start = mapping(64 * MIB, PROT_NONE, ANONYMOUS, -1);
    CHECK(mprotect(start + MIB, 3 * MIB, READ_WRITE) == 0);
    last = write_pages(start + MIB, 3 * MIB);
}

// 1
FRAME void replaced(void) { CHECK((last = mmap(resident(5 * MIB), 4 * MIB, READ_WRITE, ANONYMOUS | MAP_FIXED, -1, 0)) != MAP_FAILED); }

// 4
FRAME void discarded(void) { CHECK(madvise(resident(10 * MIB), 6 * MIB, MADV_DONTNEED) == 0), last = NULL; }

// 2
FRAME void locked(void) { CHECK(mlock(untouched(6 * MIB), 2 * MIB) == 0), last = NULL; }

// 3
FRAME void broke(void) {
    write_pages(sbrk(8 * MIB), 8 * MIB);
    last = sbrk(-5 * (intptr_t)MIB);
}

// 4
FRAME void segment(void) {
    int id = shmget(IPC_PRIVATE, 4 * MIB, 0600);
    last = shmat(id, NULL, 0);
    CHECK(last != (void *)-1 && shmctl(id, IPC_RMID, NULL) == 0);
    last = write_pages(last, 4 * MIB);
}

// 6. Each write reads pages that nothing has touched.
FRAME void written(void) {
    int file = memfd_create("written", 0);
    char *zeros = untouched(6 * MIB);
    for (size_t at = 0; at < 6 * MIB; at += 16 * PAGE) CHECK(write(file, zeros + at, 16 * PAGE) == 16 * PAGE);
    last = NULL;
}

// 2, and none of the calls changes anything.
FRAME void refused(void) {
    char *start = resident(2 * MIB);
    CHECK(mmap(NULL, (size_t)1 << 60, READ_WRITE, ANONYMOUS, -1, 0) == MAP_FAILED);
    CHECK(mmap(start, MIB, READ_WRITE, ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0) == MAP_FAILED);
    CHECK(mmap(start, MIB, READ_WRITE, MAP_SHARED | MAP_FIXED, 0, 0) == MAP_FAILED);
    CHECK(mremap(start, MIB, 3 * MIB, 0) == MAP_FAILED);
    CHECK(munmap(start + 1, MIB) == -1);
    last = NULL;
}

// 32, at the peak.
FRAME void topped(void) { last = resident(32 * MIB); }

int main(void) {
    void (*const steps[])(void) = {unmapped_in_part, populated, moved,   shrunk,  committed, replaced, discarded,
                                   locked,           broke,     segment, written, refused,   topped};
    say("ready\n");
    await_input();
    for (size_t step = 0; step < sizeof steps / sizeof *steps; step++) steps[step]();
    say("changed\n");
    await_input();
}
