// 30 children are alive at once, each with a heap block of 1 MiB that it has touched.
#include "common.h"

FRAME void take(void) { opaque(write_pages(malloc(MIB), MIB)); }

int main(void) {
    in_children(30, take);
    say("dispersed\n");
    return 0;
}
