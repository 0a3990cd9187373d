// `die_at CALL ARGUMENT COMMAND...` runs the command, which dies when it first makes the system call numbered CALL with
// that first argument, or with any if it is -1. It reports on stderr, and outlives every descendant.
#include "filter.h"

#include <stdio.h>
#include <sys/resource.h>

int main(int count, char **arguments) {
    CHECK(count > 3 && prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) == 0);
    pid_t command = fork();
    if (command == 0) {
        CHECK(setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0}) == 0);
        filter_call(atoi(arguments[1]), atoi(arguments[2]), SECCOMP_RET_KILL_PROCESS);
        execv(arguments[3], arguments + 3);
        _exit(99);
    }
    int status;
    CHECK(waitpid(command, &status, 0) == command);
    dprintf(2, "\ndied: %d %d\n", command, WIFSIGNALED(status) ? WTERMSIG(status) : 0);
    for (siginfo_t next; waitid(P_ALL, 0, &next, WEXITED | WSTOPPED | WNOWAIT) == 0;) {
        char path[32], name[32] = "";
        snprintf(path, sizeof path, "/proc/%d/comm", next.si_pid);
        int comm = open(path, O_RDONLY);
        CHECK(read(comm, name, sizeof name - 1) > 0 && close(comm) == 0);
        CHECK(waitpid(next.si_pid, &status, WUNTRACED) == next.si_pid);
        dprintf(2, WIFSTOPPED(status) ? "left stopped: %s" : "reaped: %s", name);
        if (WIFSTOPPED(status)) kill(next.si_pid, SIGKILL);
    }
    return 0;
}
