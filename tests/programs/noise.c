// Load that is nobody's target: it passes the tracepoints for calls, forks, programs and exits until it is killed.
#include "common.h"

int main(int count, char **arguments) {
    while (count == 1) {
        for (int call = 0; call < 2000; call++) getppid();
        if (vfork() == 0) {
            execl(arguments[0], arguments[0], "once", NULL);
            _exit(99);
        }
        await_children();
    }
    return 0;
}
