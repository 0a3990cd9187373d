// `empty_hooks TRACEPOINT,... COMMAND...` runs the command while each tracepoint has a BPF program that does nothing.
#include <fcntl.h>
#include <linux/bpf.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

static int attach(const char *tracepoint) {
    const struct bpf_insn return_zero[] = {{.code = BPF_ALU64 | BPF_MOV | BPF_K}, {.code = BPF_JMP | BPF_EXIT}};
    static union bpf_attr load, open;
    load.prog_type = BPF_PROG_TYPE_RAW_TRACEPOINT;
    load.insn_cnt = 2;
    load.insns = (uintptr_t)return_zero;
    load.license = (uintptr_t) "GPL";
    open.raw_tracepoint.name = (uintptr_t)tracepoint;
    open.raw_tracepoint.prog_fd = syscall(SYS_bpf, BPF_PROG_LOAD, &load, sizeof load);
    // The link lives as long as the command, which inherits it.
    return fcntl(syscall(SYS_bpf, BPF_RAW_TRACEPOINT_OPEN, &open, sizeof open), F_SETFD, 0);
}

int main(int count, char **arguments) {
    if (count < 3) return 2;
    for (char *name = strtok(arguments[1], ","); name; name = strtok(NULL, ","))
        if (attach(name)) return perror(name), 1;
    execvp(arguments[2], arguments + 2);
    return perror(arguments[2]), 127;
}
