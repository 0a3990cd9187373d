// `runc init` starts $PROGRAM as runc 1.1 does. It enters the cgroup of $PROCS, runs a sealed copy of itself, and forks.
#include "common.h"

#include <sys/sendfile.h>

extern char **environ;

int main(int count, char **arguments) {
    const char *program = getenv("PROGRAM"), *procs = getenv("PROCS");
    CHECK(count == 2 && program != NULL);
    if (procs == NULL) return fork() == 0 ? execl(program, program, (char *)NULL) : 0;
    int copy = memfd_create("runc_cloned:/proc/self/exe", MFD_CLOEXEC), self = open("/proc/self/exe", O_RDONLY | O_CLOEXEC);
    CHECK(write(open(procs, O_WRONLY | O_CLOEXEC), "0", 1) == 1 && unsetenv("PROCS") == 0);
    CHECK(sendfile(copy, self, NULL, 64 * MIB) > 0);
    return fexecve(copy, arguments, environ);
}
