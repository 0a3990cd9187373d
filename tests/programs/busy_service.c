// After a byte of input it allocates flat out, until the next. Then it touches 32 MiB from malloc, and waits again.
#include "common.h"

static int told;

static void *listen_for_the_end(void *unused) {
    await_input();
    __atomic_store_n(&told, 1, __ATOMIC_RELAXED);
    return unused;
}

FRAME void grow(void) {
    for (int block = 0; block < 32; block++) write_pages(malloc(MIB), MIB);
}

int main(void) {
    pthread_t listener;
    say("ready\n");
    await_input();
    CHECK(pthread_create(&listener, NULL, listen_for_the_end, NULL) == 0);
    while (!__atomic_load_n(&told, __ATOMIC_RELAXED)) free(opaque(malloc(1000)));
    grow();
    say("grown\n");
    await_input();
    return 0;
}
