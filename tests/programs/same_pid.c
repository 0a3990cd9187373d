// `same_pid COMMAND SIZE...` runs the command once for each size, one after the other, and each time as process 30000.
#include "common.h"

#include <linux/sched.h>
#include <signal.h>
#include <stdint.h>
#include <sys/syscall.h>

int main(int count, char **arguments) {
    pid_t wanted = 30000;
    struct clone_args how = {.exit_signal = SIGCHLD, .set_tid = (uintptr_t)&wanted, .set_tid_size = 1};
    for (int index = 2; index < count; index++) {
        long child = syscall(SYS_clone3, &how, sizeof how);
        if (child == 0) _exit(execl(arguments[1], arguments[1], arguments[index], NULL));
        CHECK(child == wanted);
        await_children();
    }
    return 0;
}
