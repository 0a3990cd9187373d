// `releases HOW` touches 32 MiB and at once loses them, in one of the ways that there are.
#include "common.h"

#define SIZE (32 * MIB)

int main(int count, char **arguments) {
    CHECK(count > 1);
    const char *how = arguments[1];
    if (!strcmp(how, "brk")) {
        write_pages(sbrk(SIZE), SIZE);
        sbrk(-SIZE);
        return 0;
    }
    char *start = resident(SIZE);
    if (!strcmp(how, "mremap")) CHECK(mremap(start, SIZE, PAGE, 0) == start);
    if (!strcmp(how, "madvise")) CHECK(madvise(start, SIZE, MADV_DONTNEED) == 0);
    if (!strcmp(how, "fixed")) CHECK(mmap(start, SIZE, PROT_NONE, ANONYMOUS | MAP_FIXED, -1, 0) == start);
    if (!strcmp(how, "exec")) execlp("true", "true", NULL);
    if (!strcmp(how, "kill")) raise(SIGKILL);
    for (size_t at = 0; !strcmp(how, "pieces") && at < SIZE; at += 4 * PAGE) munmap(start + at, 4 * PAGE);
    return 0;
}
