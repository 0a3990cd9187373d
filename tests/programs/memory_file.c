// `memory_file HOW PATH` holds 32 MiB of shared memory that nothing maps, and then touches 16 MiB of its own.
// It gives both back and touches 40 MiB, so the peak is 48 MiB only if both the growth and the end were seen.
#include "common.h"
#include <stdio.h>
#include <sys/shm.h>

#define SIZE (32 * MIB)

static int filled(int descriptor) {
    CHECK(fallocate(descriptor, 0, 0, SIZE) == 0);
    return descriptor;
}

static void spike(void) { munmap(resident(16 * MIB), 16 * MIB); }

int main(int count, char **arguments) {
    CHECK(count > 2);
    const char *how = arguments[1], *path = arguments[2];
    if (!strcmp(how, "memfd")) {
        int first = filled(memfd_create("scratch", 0)), second = dup(first);
        close(first);
        spike();
        close(second);
    } else if (!strcmp(how, "segment")) {
        int id = shmget(IPC_PRIVATE, SIZE, 0600);
        shmdt(write_pages(shmat(id, NULL, 0), SIZE));
        spike();
        CHECK(shmctl(id, IPC_RMID, NULL) == 0);
    } else {
        CHECK(chdir(path) == 0);
        close(filled(open("draft", O_CREAT | O_WRONLY, 0600)));
        CHECK(rename("draft", "final") == 0);
        spike();
        CHECK((strcmp(how, "unlinked") ? truncate("final", 0) : unlink("final")) == 0);
    }
    resident(40 * MIB);
    return 0;
}
