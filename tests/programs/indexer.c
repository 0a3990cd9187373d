// `indexer INDEX CACHE FILE`: a job with three sizes in MiB to grow, and two leaks of 1,000 and 300 bytes.
#include "common.h"

FRAME void *load_index(size_t size) { return opaque(write_pages(malloc(size), size)); }
FRAME void *fill_cache(size_t size) { return opaque(write_pages(malloc(size), size)); }
FRAME void known_leak(void) { opaque(malloc(1000)); }
FRAME void new_leak(void) { opaque(malloc(300)); }

// The file is never mapped, so no process's RSS has it.
FRAME void spill(size_t size) {
    static char page[PAGE];
    int file = memfd_create("spill", 0);
    for (size_t at = 0; at < size; at += PAGE) CHECK(write(file, page, PAGE) == PAGE);
}

int main(int count, char **arguments) {
    CHECK(count > 3);
    known_leak();
    new_leak();
    void *index = load_index(mebibytes(arguments[1]));
    void *cache = fill_cache(mebibytes(arguments[2]));
    spill(mebibytes(arguments[3]));
    free(cache);
    free(index);
    return 0;
}
