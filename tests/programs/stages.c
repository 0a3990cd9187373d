// Phases whose sizes are known. The argument chooses the case.
#include "common.h"

#include <sched.h>
#include <stdio.h>
#include <sys/syscall.h>

#define MARK(text) CHECK(access("/dev/null/tracer/" text, F_OK) != 0)

static char *block(size_t size) { return write_pages(malloc(size), size); }
FRAME void *load(void) { return opaque(block(40 * MIB)); }
FRAME void *index_all(void) { return opaque(block(24 * MIB)); }
FRAME void *publish(void) { return opaque(block(18 * MIB)); }
FRAME void *other_work(void) { return opaque(resident(30 * MIB)); }

// One that goes, one that stays, and one that goes again. Each is marked by another of the three calls.
static void pipeline(void) {
    MARK("begin/load");
    free(load());
    MARK("end/load");
    syscall(SYS_faccessat, AT_FDCWD, "/dev/null/tracer/begin/index", F_OK);
    opaque(index_all());
    syscall(SYS_faccessat2, AT_FDCWD, "/dev/null/tracer/end/index", F_OK, 0);
    MARK("begin/publish");
    free(publish());
    MARK("end/publish");
}

static void tangle(void) {
    MARK("begin/a/outer");
    for (size_t size = 4 * MIB; size <= 8 * MIB; size += 4 * MIB) {
        MARK("begin/round");
        munmap(resident(size), size);
        MARK("end/round");
    }
    MARK("begin/left open");
    resident(2 * MIB);
    MARK("end/a/outer");
    resident(16 * MIB);
}

// An older child grows while the phase is open. The phase's own child makes 6 MiB, and a memory file of 10.
static void neighbours(void) {
    int go[2], done[2];
    char byte = 0;
    CHECK(pipe(go) == 0 && pipe(done) == 0);
    if (fork() == 0) {
        close(go[1]);
        CHECK(read(go[0], &byte, 1) == 1);
        other_work();
        CHECK(write(done[1], &byte, 1) == 1);
        _exit((int)read(go[0], &byte, 1));
    }
    int file = memfd_create("spill", 0);
    MARK("begin/own");
    CHECK(write(go[1], &byte, 1) == 1 && read(done[0], &byte, 1) == 1);
    pid_t child = fork();
    if (child == 0) {
        CHECK(ftruncate(file, 10 * MIB) == 0);
        write_pages(mapping(10 * MIB, READ_WRITE, MAP_SHARED, file), 10 * MIB);
        // Another tracer can keep an address space for a moment after its process has been reaped.
        _exit(munmap(resident(6 * MIB), 6 * MIB));
    }
    CHECK(waitpid(child, NULL, 0) == child);
    MARK("end/own");
    close(go[1]);
    await_children();
}

// The phase's process takes over the pages of its parent, and then maps a memory file that it has filled before.
static void heir(void) {
    char *pages = resident(20 * MIB), byte;
    int gone[2], file = memfd_create("spill", 0);
    CHECK(pipe(gone) == 0);
    pid_t parent = getpid(), child = fork();
    if (child > 0) {
        CHECK(read(gone[0], &byte, 1) == 1);
        _exit(0);
    }
    CHECK(write(file, pages, 10 * MIB) == 10 * MIB);
    MARK("begin/idle");
    CHECK(write(gone[1], "", 1) == 1);
    while (getppid() == parent) sched_yield();
    write_pages(mapping(10 * MIB, READ_WRITE, MAP_SHARED, file), 10 * MIB);
    MARK("end/idle");
    say("done\n");
}

static void odd(void) {
    static char path[5000] = "/dev/null/tracer/begin/";
    memset(path + strlen(path), 'x', 4096);
    CHECK(access(path, F_OK) != 0);
    MARK("end/never");
    MARK("begin/");
    MARK("pause/load");
    MARK("begin/caf\xe9\x1b[2J</script>");
    CHECK(access("/dev/null/tracers/begin/x", F_OK) != 0 && syscall(SYS_faccessat, AT_FDCWD, 8, F_OK) != 0);
    pipeline();
}

static void declared(void) {
    MARK("begin/load");
    MARK("limit/growth_footprint/30MiB/load");
    free(load());
    MARK("end/load");
}

static void many(int count) {
    for (int number = 0; number < 2 * count; number++) {
        char path[64];
        snprintf(path, sizeof path, "/dev/null/tracer/%s/step %d", number % 2 ? "end" : "begin", number / 2);
        CHECK(access(path, F_OK) != 0);
        if (number == count) free(load());
    }
}

int main(int count, char **arguments) {
    const char *name = count > 1 ? arguments[1] : "";
    mallopt(M_MMAP_THRESHOLD, 1 << 17);
    if (strcmp(name, "service") == 0) {
        prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY, 0, 0, 0);
        say("ready\n");
        await_input();
    }
    if (strcmp(name, "tangle") == 0) tangle();
    else if (strcmp(name, "neighbours") == 0) neighbours();
    else if (strcmp(name, "heir") == 0) heir();
    else if (strcmp(name, "odd") == 0) odd();
    else if (strcmp(name, "declared") == 0) declared();
    else if (strcmp(name, "quiet") == 0) free(load());
    else if (atoi(name) > 0) many(atoi(name));
    else pipeline();
}
