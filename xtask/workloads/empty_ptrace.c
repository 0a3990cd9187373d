// `empty_ptrace COMMAND...` stops the command's first thread at each system call, and does nothing there.
#include <signal.h>
#include <sys/ptrace.h>
#include <sys/wait.h>
#include <unistd.h>

int main(int count, char **arguments) {
    int status = 0;
    pid_t child = count > 1 ? fork() : -1;
    if (child == 0) {
        ptrace(PTRACE_TRACEME, 0, 0, 0);
        execvp(arguments[1], arguments + 1);
        _exit(127);
    }
    while (child > 0 && waitpid(child, &status, 0) == child && WIFSTOPPED(status))
        ptrace(PTRACE_SYSCALL, child, 0, (long)(WSTOPSIG(status) == SIGTRAP ? 0 : WSTOPSIG(status)));
    return child < 0 || status != 0;
}
