// Between two handshakes it makes 100,000 allocations that never add up to more than 1,000 bytes, and touches 32 MiB.
#include "common.h"

int main(void) {
    say("ready\n");
    await_input();
    for (int round = 0; round < 100000; round++) free(opaque(malloc(1000)));
    // Faults on neighbouring pages would share a record.
    char *start = untouched(64 * MIB);
    for (size_t at = 0; at < 64 * MIB; at += 2 * PAGE) write_pages(start + at, 1);
    munmap(start, 64 * MIB);
    say("done\n");
    await_input();
    return 0;
}
