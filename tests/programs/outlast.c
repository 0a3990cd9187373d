// `outlast [SCRIPT]` keeps 8 MiB from generated code at 0x10000000, and waits for a checkpoint in the current folder,
// by which time tracer has read its files. Then it runs SCRIPT, and keeps 4 MiB more.
#include "common.h"

#include <sys/inotify.h>

FRAME void early(void) { opaque(resident(8 * MIB)); }
FRAME void late(void) { opaque(resident(4 * MIB)); }

int main(int count, char **arguments) {
#ifdef __aarch64__
    // stp x29, x30, [sp, #-16]!; mov x29, sp; blr x0; ldp x29, x30, [sp], #16; ret
    static const uint32_t calls_its_argument[] = {0xa9bf7bfd, 0x910003fd, 0xd63f0000, 0xa8c17bfd, 0xd65f03c0};
#else
    // push rbp; mov rbp, rsp; call rdi; pop rbp; ret
    static const unsigned char calls_its_argument[] = {0x55, 0x48, 0x89, 0xe5, 0xff, 0xd7, 0x5d, 0xc3};
#endif
    void *code = mmap((void *)0x10000000, PAGE, READ_WRITE | PROT_EXEC, ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0);
    CHECK(code != MAP_FAILED);
    memcpy(code, calls_its_argument, sizeof calls_its_argument);
    __builtin___clear_cache((char *)code, (char *)code + PAGE);
    ((void (*)(void (*)(void)))code)(early);

    char event[PAGE];
    int watcher = inotify_init1(IN_CLOEXEC);
    CHECK(inotify_add_watch(watcher, ".", IN_MOVED_TO) >= 0 && read(watcher, event, sizeof event) > 0);
    // After a slow start, the first checkpoint can have been begun before `early`.
    CHECK(count < 2 || read(watcher, event, sizeof event) > 0);
    CHECK(count < 2 || system(arguments[1]) == 0);
    late();
    return 0;
}
