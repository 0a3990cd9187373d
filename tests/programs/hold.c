// `hold N` touches N MiB in one heap block, and exits.
#include "common.h"

FRAME void hold(size_t size) { opaque(write_pages(malloc(size), size)); }

int main(int count, char **arguments) {
    CHECK(count > 1);
    hold(mebibytes(arguments[1]));
    return 0;
}
