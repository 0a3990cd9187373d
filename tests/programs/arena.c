// A thread has an arena before the attach. After a byte of input it fills 12 MiB there, and frees them between small
// blocks that stay. The first thread does the same in the main heap.
#include "common.h"

FRAME void fragment(void) {
    void *blocks[400];
    for (int index = 0; index < 400; index++) {
        blocks[index] = memset(opaque(malloc(30 << 10)), 1, 30 << 10);
        opaque(malloc(48));
    }
    for (int index = 0; index < 400; index++) free(opaque(blocks[index]));
}

static void *work(void *unused) {
    opaque(malloc(1));
    say("ready\n");
    await_input();
    fragment();
    return unused;
}

int main(void) {
    pthread_t thread;
    opaque(malloc(1));
    CHECK(pthread_create(&thread, NULL, work, NULL) == 0 && pthread_join(thread, NULL) == 0);
    fragment();
    say("grown\n");
    await_input();
    return 0;
}
