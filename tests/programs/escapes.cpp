// Leaves functions by exception and by longjmp, under a seccomp allow-list, and allocates 9 MB in a template.
#include "common.h"

#include <csetjmp>
#include <cstddef>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <new>
#include <sys/syscall.h>

#define ALLOW(call) BPF_JUMP(BPF_JMP | BPF_JEQ, SYS_##call, 0, 1), BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW)

namespace app {
template <class Item> [[gnu::noipa]] void load(size_t count) { opaque(new Item[count]); }
} // namespace app

static std::jmp_buf landing;

FRAME void leap() {
    opaque(malloc(10));
    std::longjmp(landing, 1);
}

int main() {
    sock_filter rules[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr)),
        ALLOW(write), ALLOW(mmap), ALLOW(munmap), ALLOW(mprotect), ALLOW(brk), ALLOW(futex), ALLOW(getrandom), ALLOW(exit_group),
        BPF_STMT(BPF_RET, SECCOMP_RET_KILL_PROCESS),
    };
    sock_fprog filter = {sizeof rules / sizeof *rules, rules};
    CHECK(!prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) && !prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter));
    try {
        app::load<char>(SIZE_MAX / 4);
    } catch (const std::bad_alloc &) {
        say("caught\n");
    }
    if (setjmp(landing) == 0) leap();
    app::load<char>(9000000);
    say("landed\n");
    return 0;
}
