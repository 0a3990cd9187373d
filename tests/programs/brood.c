// `brood` makes 4 processes that each fork 25 children, which all hold 1 MiB at one moment.
#include "common.h"

int main(void) {
    int held[2], release[2];
    char byte = 0;
    CHECK(pipe(held) == 0 && pipe(release) == 0);
    for (int parent = 0; parent < 4; parent++) {
        if (fork() != 0) continue;
        close(release[1]);
        for (int child = 0; child < 25; child++) {
            if (fork() != 0) continue;
            mapping(MIB, READ_WRITE, ANONYMOUS | MAP_POPULATE, -1);
            CHECK(write(held[1], &byte, 1) == 1);
            _exit((int)read(release[0], &byte, 1));
        }
        await_children();
        return 0;
    }
    for (int child = 0; child < 100; child++) CHECK(read(held[0], &byte, 1) == 1);
    close(release[1]);
    await_children();
    return 0;
}
