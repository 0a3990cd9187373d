// A child frees the 5,000 bytes that it inherited, and allocates 300 of its own.
#include "common.h"

int main(void) {
    void *inherited = opaque(malloc(5000));
    if (fork() == 0) {
        free(inherited);
        _exit(opaque(malloc(300)) == NULL);
    }
    await_children();
    return 0;
}
