// Between two handshakes it makes 100,000 allocations that never add up to more than 1,000 bytes, and touches 32 MiB.
#include "common.h"

int main(void) {
    say("ready\n");
    await_input();
    for (int round = 0; round < 100000; round++) free(opaque(malloc(1000)));
    munmap(resident(32 * MIB), 32 * MIB);
    say("done\n");
    await_input();
    return 0;
}
