// A server whose shared buffers are hugetlb pages. A worker has filled 32 MiB of them, and has ended.
#include "common.h"

int main(void) {
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY, 0, 0, 0);
    char *buffers = mapping(64 * MIB, READ_WRITE, MAP_SHARED | MAP_ANONYMOUS | MAP_HUGETLB, -1);
    if (fork() == 0) _exit(write_pages(buffers, 32 * MIB) == NULL);
    await_children();
    say("ready\n");
    await_input();
    return 0;
}
