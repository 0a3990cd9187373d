// Two threads that allocate flat out, each keeping a thousand blocks alive.
#include <pthread.h>
#include <stdlib.h>

static void *work(void *unused) {
    void *blocks[1000] = {0};
    for (unsigned round = 0; round < 1000000; round++) {
        unsigned slot = round * 7919 % 1000;
        free(blocks[slot]);
        blocks[slot] = malloc(16 + round % 500);
    }
    for (int slot = 0; slot < 1000; slot++) free(blocks[slot]);
    return unused;
}

int main(void) {
    pthread_t other;
    pthread_create(&other, NULL, work, NULL);
    work(NULL);
    return pthread_join(other, NULL);
}
