// A seccomp filter for one system call.
#pragma once
#include "common.h"

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stddef.h>

// Answers the call with `action` if it has this first argument, or whatever it has if that is -1.
static inline void filter_call(int call, int argument, uint32_t action) {
    struct sock_filter rules[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ, call, 0, 3),
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, args)),
        BPF_JUMP(BPF_JMP | BPF_JEQ, argument, 0, argument != -1),
        BPF_STMT(BPF_RET, action),
        BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW),
    };
    struct sock_fprog filter = {sizeof rules / sizeof *rules, rules};
    CHECK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 && prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) == 0);
}
