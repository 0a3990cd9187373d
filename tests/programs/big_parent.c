// Holds 256 MiB, and starts `true` by fork and by posix_spawn.
#include "common.h"

#include <spawn.h>

int main(void) {
    char *command[] = {"true", NULL};
    pid_t child;
    resident(256 * MIB);
    if (fork() == 0) _exit(execvp(command[0], command));
    await_children();
    CHECK(posix_spawnp(&child, command[0], NULL, NULL, command, environ) == 0);
    await_children();
    return 0;
}
