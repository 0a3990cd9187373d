// Holds 64 MiB. After a byte of input it adds 32 heap blocks of 1 MiB, and after another it exits.
#include "common.h"

FRAME void grow(void) {
    for (int block = 0; block < 32; block++) write_pages(malloc(MIB), MIB);
}

int main(void) {
    void *older = opaque(malloc(500));
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY, 0, 0, 0);
    resident(64 * MIB);
    say("ready\n");
    await_input();
    free(older);
    grow();
    say("grown\n");
    await_input();
    return 0;
}
