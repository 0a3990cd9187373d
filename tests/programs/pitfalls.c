// `pitfalls CASE [PATH]` uses memory in a way that is easy to count wrongly, or to blame on the wrong code.
#include "common.h"

#include <stdio.h>
#include <sys/uio.h>
#include <time.h>

static void namesakes(void) {
    static const char zeros[1 << 20];
    for (int file = 0; file < 2; file++) {
        int descriptor = memfd_create("same", 0);
        for (int block = 0; block < 50; block++) CHECK(write(descriptor, zeros, MIB) == MIB);
    }
    munmap(resident(8 * MIB), 8 * MIB);
}

// It is written under one name, and mapped under another.
static void moved(const char *folder) {
    static const char zeros[1 << 20];
    CHECK(chdir(folder) == 0);
    int file = open("draft", O_WRONLY | O_CREAT, 0600);
    for (int block = 0; block < 32; block++) CHECK(write(file, zeros, MIB) == MIB);
    CHECK(close(file) == 0 && rename("draft", "final") == 0);
    file = open("final", O_RDONLY);
    // eBPF announces a file anew when it is mapped as code, which a `noexec` mount forbids.
    char *pages = mmap(NULL, 32 * MIB, PROT_READ | PROT_EXEC, MAP_SHARED, file, 0);
    read_pages(pages != MAP_FAILED ? pages : mapping(32 * MIB, PROT_READ, MAP_SHARED, file), 32 * MIB);
    munmap(resident(4 * MIB), 4 * MIB);
}

FRAME char *first_buffer(void) { return opaque(untouched(8 * MIB)); }
FRAME char *second_buffer(void) { return opaque(untouched(4 * MIB)); }
FRAME void bystander(void) { opaque(untouched(64 * MIB)); }

// A direct read pins its pages, which takes no fault.
static void direct(const char *path) {
    struct iovec buffers[] = {{first_buffer(), 8 * MIB}, {second_buffer(), 4 * MIB}};
    CHECK(preadv(open(path, O_RDONLY | O_DIRECT), buffers, 2, 0) == 12 * MIB);
    bystander();
}

// So does this call, whose end tracer does not follow.
static void unfollowed(void) {
    static char from[4 * MIB];
    struct iovec local = {from, sizeof from}, remote = {second_buffer(), sizeof from};
    CHECK(process_vm_writev(getpid(), &local, 1, &remote, 1, 0) == sizeof from);
    bystander();
}

// 32 MiB go to swap before 16 MiB more are touched.
static void swapped(void) {
    char *shared = write_pages(mapping(32 * MIB, READ_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1), 32 * MIB);
    CHECK(madvise(shared, 32 * MIB, MADV_PAGEOUT) == 0);
    munmap(resident(16 * MIB), 16 * MIB);
}

// Likewise for a memory file that is written to.
static void spilled(void) {
    static const char zeros[1 << 20];
    int file = memfd_create("spill", 0);
    for (int block = 0; block < 48; block++) {
        CHECK(write(file, zeros, MIB) == MIB);
        if (block != 31) continue;
        char *pages = write_pages(mapping(32 * MIB, READ_WRITE, MAP_SHARED, file), 32 * MIB);
        CHECK(madvise(pages, 32 * MIB, MADV_PAGEOUT) == 0 && munmap(pages, 32 * MIB) == 0);
    }
}

// The kernel's own code in the process is the first to touch these pages.
static void clocks(void) {
    char *pages = untouched(4 * MIB);
    for (size_t at = 0; at < 4 * MIB; at += PAGE) CHECK(clock_gettime(CLOCK_MONOTONIC, (struct timespec *)(pages + at)) == 0);
}

static void ever_new_files(void) {
    for (int number = 0; number < 17000; number++) {
        char name[16];
        snprintf(name, sizeof name, "%d", number);
        int descriptor = memfd_create(name, 0);
        CHECK(write(descriptor, name, 1) == 1 && close(descriptor) == 0);
    }
    CHECK(fallocate(memfd_create("last", 0), 0, 0, 8 * MIB) == 0);
    munmap(resident(MIB), MIB);
}

// It makes calls until it is no longer stopped at them.
static void until_let_go(void) {
    static char status[4096];
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY, 0, 0, 0);
    say("ready\n");
    await_input();
    int file = open("/proc/self/status", O_RDONLY);
    do {
        for (int call = 0; call < 1000; call++) getppid();
        CHECK(pread(file, status, sizeof status - 1, 0) > 0);
    } while (!strstr(status, "TracerPid:\t0"));
    say("free\n");
    await_input();
}

int main(int count, char **arguments) {
    CHECK(count > 1);
    const char *name = arguments[1];
    if (!strcmp(name, "namesakes")) namesakes();
    if (!strcmp(name, "moved")) moved(arguments[2]);
    if (!strcmp(name, "direct")) direct(arguments[2]);
    if (!strcmp(name, "unfollowed")) unfollowed();
    if (!strcmp(name, "swapped")) swapped();
    if (!strcmp(name, "spilled")) spilled();
    if (!strcmp(name, "clocks")) clocks();
    if (!strcmp(name, "later clocks")) say("ready\n"), await_input(), clocks();
    if (!strcmp(name, "files")) ever_new_files();
    if (!strcmp(name, "calls")) until_let_go();
    if (!strcmp(name, "rename")) CHECK(prctl(PR_SET_NAME, "worker-3") == 0);
    return 0;
}
