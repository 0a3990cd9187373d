// A service with 32 MiB. At its first byte of input it floods tracer with events, and keeps 8 MiB from that.
// At its second it has a phase that adds 4 MiB, and a child that touches 2 MiB.
#include "common.h"

FRAME void later(void) { opaque(resident(4 * MIB)); }
static void work(void) { resident(2 * MIB); }

int main(void) {
    resident(32 * MIB);
    say("ready\n");
    await_input();
    for (int round = 0; round < 3000; round++) munmap(resident(2 * PAGE), 2 * PAGE);
    resident(8 * MIB);
    say("flooded\n");
    await_input();
    access("/dev/null/tracer/begin/later", F_OK);
    later();
    access("/dev/null/tracer/end/later", F_OK);
    in_children(1, work);
    say("done\n");
    await_input();
    return 0;
}
