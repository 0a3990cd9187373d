// Keeps one small block in 32 of 64 MiB of them, and then takes 16 MiB more.
#include "common.h"

FRAME void *small(void) { return opaque(memset(opaque(malloc(2032)), 1, 2032)); }

int main(void) {
    static void *blocks[32768];
    for (int index = 0; index < 32768; index++) blocks[index] = small();
    for (int index = 0; index < 32768; index++)
        if (index % 32 != 31) free(blocks[index]);
    resident(16 * MIB);
    return 0;
}
