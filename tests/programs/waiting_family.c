// Holds 40 MiB, of which each of two children rewrites 8. All three then wait for the end of their input.
#include "common.h"

int main(void) {
    char *shared = resident(40 * MIB), byte = 0;
    int done[2];
    CHECK(pipe(done) == 0);
    for (int child = 0; child < 2; child++) {
        if (fork() == 0) {
            prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY, 0, 0, 0);
            write_pages(shared, 8 * MIB);
            CHECK(write(done[1], &byte, 1) == 1);
            await_input();
            return 0;
        }
        CHECK(read(done[0], &byte, 1) == 1);
    }
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY, 0, 0, 0);
    say("ready\n");
    await_input();
    await_children();
    return 0;
}
