// A service with 32 MiB and three children. At its first byte of input it floods tracer with events. Then one child
// leaves with its 16 MiB, one becomes another program with 2 MiB, a new one takes 24 MiB, and its own data segment
// grows by 1 MiB. At its second byte it frees a page, and moves its break again.
#include "common.h"

static int done[2];

// The child takes that much, says so, and waits until it gets a byte through the descriptor that is returned.
static int child(size_t size, const char *next_program) {
    int orders[2];
    char byte = 0;
    CHECK(pipe(orders) == 0);
    if (fork() == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        resident(size);
        CHECK(write(done[1], &byte, 1) == 1 && read(orders[0], &byte, 1) == 1);
        if (next_program && dup2(done[1], 1) == 1) execl(next_program, next_program, "successor", NULL);
        _exit(0);
    }
    CHECK(read(done[0], &byte, 1) == 1);
    return orders[1];
}

int main(int count, char **arguments) {
    char byte = 0;
    if (count > 1) {
        resident(2 * MIB);
        say("!");
        pause();
    }
    CHECK(pipe(done) == 0);
    resident(32 * MIB);
    child(PAGE, NULL);
    int leaver = child(16 * MIB, NULL), changer = child(PAGE, arguments[0]);
    say("ready\n");
    await_input();
    for (int round = 0; round < 3000; round++) munmap(resident(2 * PAGE), 2 * PAGE);
    CHECK(write(leaver, &byte, 1) == 1 && wait(NULL) > 0);
    CHECK(write(changer, &byte, 1) == 1 && read(done[0], &byte, 1) == 1);
    child(24 * MIB, NULL);
    write_pages(sbrk(MIB), MIB);
    say("flooded\n");
    await_input();
    CHECK(munmap(resident(PAGE), PAGE) == 0 && sbrk(PAGE) != (void *)-1);
    say("done\n");
    await_input();
    return 0;
}
