// A server that has been up for a while. It holds 40 MiB that 4 idle workers share, and 24 MiB of shared memory that a
// worker has filled before it ended. After a byte of input, one more worker fills 16 MiB of the shared memory, half of it
// anew, and one of the four rewrites 12 MiB of the rest.
#include "common.h"

FRAME void rewrite(char *table) { opaque(write_pages(table, 12 * MIB)); }

FRAME void fill(char *start, size_t size) {
    pid_t worker = fork();
    if (worker == 0) _exit(write_pages(start, size) == NULL);
    CHECK(waitpid(worker, NULL, 0) == worker);
}

int main(void) {
    int work[2], done[2];
    char byte = 0;
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY, 0, 0, 0);
    char *table = resident(40 * MIB), *buffers = mapping(256 * MIB, READ_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1);
    fill(buffers, 24 * MIB);
    CHECK(pipe(work) == 0 && pipe(done) == 0);
    for (int worker = 0; worker < 4; worker++) {
        if (fork() != 0) {
            CHECK(read(done[0], &byte, 1) == 1);
            continue;
        }
        // Each worker has the table elsewhere, and cannot reach its end.
        table = mremap(table, 40 * MIB, 40 * MIB, MREMAP_MAYMOVE | MREMAP_FIXED, untouched(40 * MIB));
        CHECK(mprotect(table + 32 * MIB, 8 * MIB, PROT_NONE) == 0 && write(done[1], &byte, 1) == 1);
        close(work[1]);
        while (read(work[0], &byte, 1) == 1) {
            rewrite(table);
            CHECK(write(done[1], &byte, 1) == 1);
        }
        _exit(0);
    }
    say("ready\n");
    await_input();
    fill(buffers + 16 * MIB, 16 * MIB);
    CHECK(write(work[1], &byte, 1) == 1 && read(done[0], &byte, 1) == 1);
    say("grown\n");
    await_input();
    return 0;
}
