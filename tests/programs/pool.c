// Two users take 16 and 48 MiB from a pool that neither has mapped.
#include "common.h"

FRAME char *make_pool(void) { return opaque(untouched(128 * MIB)); }
FRAME void light_user(char *start) { opaque(write_pages(start, 16 * MIB)); }
FRAME void heavy_user(char *start) { opaque(write_pages(start, 48 * MIB)); }

int main(void) {
    char *pool = make_pool();
    light_user(pool);
    heavy_user(pool + 64 * MIB);
    return 0;
}
