// `map_file PATH READ WRITTEN` maps a file privately, reads READ MiB of it, and writes to the first WRITTEN MiB.
#include "common.h"

FRAME char *map_file(const char *path, size_t size) { return opaque(mapping(size, READ_WRITE, MAP_PRIVATE, open(path, O_RDONLY))); }

int main(int count, char **arguments) {
    CHECK(count == 4);
    size_t size = mebibytes(arguments[2]);
    write_pages(read_pages(map_file(arguments[1], size), size), mebibytes(arguments[3]));
    return 0;
}
