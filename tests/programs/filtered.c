// Runs a command under a seccomp filter that allows everything.
#include <linux/filter.h>
#include <linux/seccomp.h>

#include "common.h"

int main(int count, char **arguments) {
    struct sock_filter allow = BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW);
    struct sock_fprog program = {1, &allow};
    CHECK(count > 1 && prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
    CHECK(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) == 0);
    return execv(arguments[1], arguments + 1);
}
