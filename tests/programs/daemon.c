// A grandchild in a session of its own allocates 40 MiB after its parent has gone, and outlives the command.
#include "common.h"

int main(void) {
    int orphaned[2], done[2];
    char byte;
    CHECK(pipe(done) == 0);
    if (fork() == 0) {
        CHECK(setsid() > 0 && pipe(orphaned) == 0);
        if (fork() != 0) _exit(0);
        close(orphaned[1]);
        CHECK(read(orphaned[0], &byte, 1) == 0);
        write_pages(malloc(40 * MIB), 40 * MIB);
        close(done[1]);
        await_input();
        write_pages(malloc(MIB), MIB);
        say("survived\n");
        _exit(0);
    }
    close(done[1]);
    return (int)read(done[0], &byte, 1);
}
