// `bumps FILE N` has a timeline with two bumps over a base: one block of 200 MiB, and later two workers.
// N MiB of the base are the index. It also reads 16 MiB of FILE. Its sleeps are the plateaus that the page is to show.
#include "common.h"

#define MARK(text) CHECK(access("/dev/null/tracer/" text, F_OK) != 0)

static void plateau(void) { usleep(100000); }
FRAME void *load(void) { return opaque(write_pages(malloc(200 * MIB), 200 * MIB)); }
FRAME void index_all(size_t size) { opaque(write_pages(malloc(size), size)); /* <b>the index</b> */ }
FRAME void parse(void) { opaque(write_pages(malloc(4 * MIB), 4 * MIB)); }
FRAME void check(void) { opaque(write_pages(malloc(3 * MIB), 3 * MIB)); }
FRAME void sort(void) { opaque(write_pages(malloc(2 * MIB), 2 * MIB)); }
FRAME void read_input(int file) { CHECK(!munmap(read_pages(mapping(16 * MIB, PROT_READ, MAP_PRIVATE, file), 16 * MIB), 16 * MIB)); }

FRAME void work(void) {
    opaque(write_pages(malloc(30 * MIB), 30 * MIB));
    plateau();
}

int main(int count, char **arguments) {
    CHECK(count > 2);
    // A process with nothing of its own.
    if (vfork() == 0) _exit(0);
    read_input(open(arguments[1], O_RDONLY));
    index_all(mebibytes(arguments[2]));
    parse();
    check();
    sort();
    MARK("begin/before");
    plateau();
    MARK("end/before");
    MARK("begin/load");
    void *loaded = load();
    MARK("begin/hold");
    plateau();
    MARK("end/hold");
    free(loaded);
    MARK("end/load");
    plateau();
    MARK("begin/workers");
    in_children(2, work);
    MARK("end/workers");
    return 0;
}
