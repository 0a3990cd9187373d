// The first thread exits. Another then runs a child, allocates 40 MiB, and becomes the command in its arguments.
#include "common.h"

static pthread_t leader;

static void nothing(void) {}

static void *work(void *command) {
    pthread_join(leader, NULL);
    in_children(1, nothing);
    write_pages(malloc(40 * MIB), 40 * MIB);
    _exit(execv(*(char **)command, command));
}

int main(int count, char **arguments) {
    pthread_t thread;
    leader = pthread_self();
    CHECK(count > 1 && pthread_create(&thread, NULL, work, arguments + 1) == 0);
    pthread_exit(NULL);
}
