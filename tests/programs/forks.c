// Pages that forks share. `forks copies`: four children copy 8 MiB of a block of 64, and take 10 of their own.
// `outlived`: the parent frees the block, which its child keeps, and takes 100 MiB. `moments`: the sum over processes is
// highest before the footprint is. `saved`: the parent rewrites half of the block while a child lives, and then grows.
// `burst`: a child copies the whole block, and exits at once. `locked`: it copies 4 MiB by locking them.
// `waiting`: the parent and three children wait for input. `again`: the block is freed and made anew, for a higher peak.
#include "common.h"

static char *block;

FRAME void early(void) { block = write_pages(malloc(64 * MIB), 64 * MIB); }
FRAME void late(void) { opaque(write_pages(malloc(100 * MIB), 100 * MIB)); }
FRAME void rewrite(size_t size) { opaque(write_pages(block, size)); }
FRAME void own(void) { opaque(write_pages(malloc(10 * MIB), 10 * MIB)); }
static void nothing(void) {}

static void work(void) {
    rewrite(8 * MIB);
    own();
}

static void burst(void) { rewrite(64 * MIB); }

FRAME void lock(void) { CHECK(mlock(block, 4 * MIB) == 0); }

static void replace(void) {
    free(block);
    late();
}

FRAME void again(void) { opaque(write_pages(malloc(64 * MIB), 64 * MIB)); }

// No counter of the process's own is any higher the second time.
static void remake(void) {
    free(block);
    again();
    CHECK(fallocate(memfd_create("more", 0), 0, 0, 4 * MIB) == 0);
}

static void wait_together(void) {
    for (int made = 0; made < 3; made++) {
        if (fork() == 0) await_input(), _exit(0);
    }
    say("ready\n");
    await_children();
}

static void rewrite_half(void) { rewrite(32 * MIB); }

static void beside_a_child(void (*work)(void)) {
    int hold[2];
    char byte;
    CHECK(pipe(hold) == 0);
    if (fork() == 0) {
        close(hold[1]);
        _exit((int)read(hold[0], &byte, 1));
    }
    work();
    close(hold[1]);
    await_children();
}

int main(int count, char **arguments) {
    CHECK(count == 2);
    early();
    if (strcmp(arguments[1], "copies") == 0) in_children(4, work);
    else if (strcmp(arguments[1], "burst") == 0) in_children(1, burst);
    else if (strcmp(arguments[1], "locked") == 0) in_children(1, lock);
    else if (strcmp(arguments[1], "waiting") == 0) wait_together();
    else if (strcmp(arguments[1], "again") == 0) remake();
    else if (strcmp(arguments[1], "outlived") == 0) beside_a_child(replace);
    else if (strcmp(arguments[1], "saved") == 0) beside_a_child(rewrite_half), late();
    else in_children(3, nothing), replace();
    return 0;
}
