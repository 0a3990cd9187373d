// Traces its own child, as gdb and strace do.
#include "common.h"

#include <sys/ptrace.h>

int main(void) {
    int status;
    pid_t child = fork();
    if (child == 0) {
        CHECK(ptrace(PTRACE_TRACEME, 0, NULL, NULL) == 0);
        _exit(raise(SIGSTOP));
    }
    CHECK(waitpid(child, &status, 0) == child && WIFSTOPPED(status) && ptrace(PTRACE_CONT, child, NULL, NULL) == 0);
    await_children();
    return 0;
}
