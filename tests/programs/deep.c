// `deep N` allocates 1,000 blocks in a signal handler, N frames down, under a frame that realigns the stack.
#include "common.h"

FRAME void handler(int number) { opaque(malloc((size_t)number)); }

FRAME void descend(size_t depth) {
    if (depth > 1) descend(depth - 1);
    for (int round = 0; depth == 1 && round < 1000; round++) raise(SIGUSR1);
    opaque(NULL);
}

FRAME void realigned(size_t depth) {
    _Alignas(64) char aligned[64];
    char variable[depth];
    opaque(aligned);
    opaque(variable);
    descend(depth);
    opaque(NULL);
}

int main(int count, char **arguments) {
    CHECK(count == 2 && signal(SIGUSR1, handler) != SIG_ERR);
    realigned(strtoul(arguments[1], NULL, 10));
    return 0;
}
