// `outlast [SCRIPT]` keeps 8 MiB from generated code at 0x10000000, and waits for a checkpoint in the current folder,
// by which time tracer has read its files. Then it runs SCRIPT, and keeps 4 MiB more.
#include "common.h"

#include <sys/inotify.h>

FRAME void early(void) { opaque(resident(8 * MIB)); }
FRAME void late(void) { opaque(resident(4 * MIB)); }

int main(int count, char **arguments) {
    // push rbp; mov rbp, rsp; call rdi; pop rbp; ret
    static const unsigned char calls_its_argument[] = {0x55, 0x48, 0x89, 0xe5, 0xff, 0xd7, 0x5d, 0xc3};
    void *code = mmap((void *)0x10000000, PAGE, READ_WRITE | PROT_EXEC, ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0);
    CHECK(code != MAP_FAILED);
    memcpy(code, calls_its_argument, sizeof calls_its_argument);
    ((void (*)(void (*)(void)))code)(early);

    char event[PAGE];
    int watcher = inotify_init1(IN_CLOEXEC);
    CHECK(inotify_add_watch(watcher, ".", IN_MOVED_TO) >= 0 && read(watcher, event, sizeof event) > 0);
    CHECK(count < 2 || system(arguments[1]) == 0);
    late();
    return 0;
}
