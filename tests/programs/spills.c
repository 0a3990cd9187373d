// Shared memory that nothing maps any more: two memfds of one name with 12 MiB each, filled through mappings, and 20 MiB
// that a worker has written to the file in the first argument. Four workers also fill the same 8 MiB of a shared mapping.
#include "common.h"

static char *board;
static const char *path;

static void nothing(void) {}

FRAME void fill_segment(void) {
    int segment = memfd_create("segment", 0);
    CHECK(ftruncate(segment, 12 * MIB) == 0);
    CHECK(munmap(write_pages(mapping(12 * MIB, READ_WRITE, MAP_SHARED, segment), 12 * MIB), 12 * MIB) == 0);
}

FRAME void spill(void) {
    static char zeros[65536];
    int file = open(path, O_WRONLY | O_CREAT | O_EXCL, 0600);
    for (size_t done = 0; done < 20 * MIB; done += sizeof zeros) CHECK(write(file, zeros, sizeof zeros) > 0);
}

// As a semaphore does, it loses its name and its descriptor before it is used.
static void borrow(void) {
    int file = open(path, O_RDWR | O_CREAT | O_EXCL, 0600);
    CHECK(write(file, "", 1) == 1);
    char *page = mapping(4096, READ_WRITE, MAP_SHARED, file);
    in_children(1, nothing);
    CHECK(unlink(path) == 0 && close(file) == 0);
    in_children(1, nothing);
    opaque(write_pages(page, 4096));
}

FRAME void share(void) { board = opaque(mapping(8 * MIB, READ_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1)); }
FRAME void draw(void) { opaque(write_pages(board, 8 * MIB)); }

int main(int count, char **arguments) {
    CHECK(count == 2);
    path = arguments[1];
    borrow();
    fill_segment();
    fill_segment();
    in_children(1, spill);
    share();
    in_children(4, draw);
    opaque(read_pages(board, 8 * MIB));
    opaque(resident(2 * MIB));
    return 0;
}
