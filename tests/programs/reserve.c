// Reserves 1,000 MiB in as many calls, says so, and waits for input.
#include "common.h"

int main(void) {
    for (int call = 0; call < 1000; call++) {
        untouched(MIB);
        // Others get the CPU in between.
        sched_yield();
    }
    say("ready\n");
    await_input();
    return 0;
}
