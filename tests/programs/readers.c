// After a fork, the child reads 16 MiB of its parent's pages and writes 4 MiB. A processor that does not mark pages as
// used by itself takes a fault for each read too.
#include "common.h"

static char *pages;

FRAME void reader(void) { read_pages(pages, 16 * MIB); }
FRAME void writer(void) { write_pages(pages, 4 * MIB); }
static void work(void) { reader(), writer(); }

int main(void) {
    pages = resident(16 * MIB);
    in_children(1, work);
    return 0;
}
