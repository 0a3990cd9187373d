// A tree of processes that does one step for each line of input, `PROCESS ACTION SLOT NUMBER`, and answers "done".
// Each process has 4 slots for regions and one memory file. A step that does not fit their state does nothing.
#include "common.h"

#include <errno.h>
#include <poll.h>
#include <stdio.h>
#include <sys/syscall.h>

enum { PROCESSES = 6, SLOTS = 4 };

struct step {
    char action;
    int slot, number;
};

static struct region {
    char *start, kind;
    size_t size;
} regions[SLOTS];
static int orders[PROCESSES][2], answers[2], file = -1;

static void serve(int process);

static void make(struct region *region, char kind, size_t size) {
    int sharing = kind == 's' ? MAP_SHARED | MAP_ANONYMOUS : ANONYMOUS | (kind == 'p' ? MAP_POPULATE : 0);
    *region = (struct region){kind == 'h' ? malloc(size) : mapping(size, READ_WRITE, sharing, -1), kind, size};
}

static void change(struct region *region, char action, size_t part) {
    if (action == 't') write_pages(region->start + region->size - part, part);
    if (action == 'r') read_pages(region->start, part);
    // The kernel refuses to discard what is locked.
    if (action == 'd' && region->kind != 'h') CHECK(madvise(region->start, part, MADV_DONTNEED) == 0 || errno == EINVAL);
    if (action == 'l') CHECK(mlock(region->start, part) == 0);
    if (action != 'u') return;
    region->kind == 'h' ? free(region->start) : CHECK(munmap(region->start, region->size) == 0);
    region->start = NULL;
}

// Locks the start of the file `data`, in place of the process's earlier lock.
static void lock_file(size_t size) {
    static char *data;
    if (!data) data = mapping(8 * MIB, PROT_READ, MAP_SHARED, open("data", O_RDONLY));
    CHECK(mlock(data, size) == 0 && munlock(data + size, 8 * MIB - size) == 0);
}

// Fills pipes of 1 MiB each, which stay open.
static void fill_pipes(int count) {
    static const char zeros[MIB];
    for (int ends[2]; count-- > 0;) {
        CHECK(pipe(ends) == 0 && fcntl(ends[1], F_SETPIPE_SZ, MIB) == MIB && write(ends[1], zeros, MIB) == MIB);
    }
}

// Returns the pid of a new process, or 0.
static pid_t take(struct step step) {
    static const char zeros[64 << 10];
    struct region *region = &regions[step.slot];
    pid_t child = 0;
    if (step.action == 'f' && (child = fork()) == 0) serve(step.number);
    if (step.action == 'x') _exit(0);
    if (step.action == 'L') lock_file(step.number * MIB);
    if (step.action == 'P') fill_pipes(step.number);
    if (step.action == 'w' && file < 0) file = memfd_create("scratch", 0);
    for (int block = 0; step.action == 'w' && block < 16 * step.number; block++) CHECK(write(file, zeros, sizeof zeros) > 0);
    if (step.action == 'c' && file >= 0 && close(file) == 0) file = -1;
    if (region->start) change(region, step.action, region->size / 8 * step.number);
    else if (strchr("mpsh", step.action)) make(region, step.action, step.number * MIB);
    return child;
}

static void serve(int process) {
    // Only the first process keeps the output open. The numbers stay taken, so that no memory file gets them.
    CHECK(dup2(0, 1) == 1 && dup2(0, 2) == 2);
    for (int other = 0; other < PROCESSES; other++) close(orders[other][1]), orders[other][1] = -1;
    for (struct step step; read(orders[process][0], &step, sizeof step) > 0;) {
        pid_t child = take(step);
        CHECK(write(answers[1], &child, sizeof child) > 0);
    }
    _exit(0);
}

int main(void) {
    pid_t pids[PROCESSES] = {0}, child;
    CHECK(pipe(answers) == 0 && prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) == 0);
    for (int process = 0; process < PROCESSES; process++) CHECK(pipe(orders[process]) == 0);
    dprintf(1, "pid %d\n", getpid());
    int process;
    for (struct step step; scanf("%d %c %d %d", &process, &step.action, &step.slot, &step.number) == 4; say("done\n")) {
        if (step.action == 'e') {
            // All the others end.
            for (int other = 0; other < PROCESSES; other++) close(orders[other][1]);
            await_children();
        } else if (process == 0) {
            child = take(step);
        } else if (step.action == 'x') {
            struct pollfd end = {syscall(SYS_pidfd_open, pids[process], 0), POLLIN, 0};
            CHECK(write(orders[process][1], &step, sizeof step) > 0 && poll(&end, 1, -1) == 1 && close(end.fd) == 0);
        } else {
            CHECK(write(orders[process][1], &step, sizeof step) > 0 && read(answers[0], &child, sizeof child) > 0);
        }
        if (step.action == 'f') pids[step.number] = child;
    }
    return 0;
}
