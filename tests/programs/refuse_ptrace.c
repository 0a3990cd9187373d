// `refuse_ptrace COMMAND...` runs the command as a sandbox would in which ptrace, or the call REFUSED, is not allowed.
#include "filter.h"

#include <errno.h>
#include <sys/syscall.h>

#ifndef REFUSED
#define REFUSED SYS_ptrace
#endif

int main(int count, char **arguments) {
    CHECK(count > 1);
    filter_call(REFUSED, -1, SECCOMP_RET_ERRNO | EPERM);
    execv(arguments[1], arguments + 1);
    return 99;
}
