// 1,000 threads are alive at once, each with a heap block of 50,000 bytes that it has filled.
#include "common.h"

enum { THREADS = 1000, BLOCK = 50000 };
static pthread_barrier_t barrier;

FRAME void *work(void *unused) {
    void *block = opaque(memset(opaque(malloc(BLOCK)), 1, BLOCK));
    pthread_barrier_wait(&barrier);
    pthread_barrier_wait(&barrier);
    free(block);
    return unused;
}

int main(void) {
    static pthread_t threads[THREADS];
    pthread_attr_t small;
    CHECK(pthread_attr_init(&small) == 0 && pthread_attr_setstacksize(&small, 128 << 10) == 0);
    pthread_barrier_init(&barrier, NULL, THREADS + 1);
    for (int index = 0; index < THREADS; index++) CHECK(pthread_create(&threads[index], &small, work, NULL) == 0);
    pthread_barrier_wait(&barrier);
    // Freed blocks stay resident, so without this the peak would be a plateau that reaches past the frees.
    CHECK(munmap(resident(8 * MIB), 8 * MIB) == 0);
    pthread_barrier_wait(&barrier);
    for (int index = 0; index < THREADS; index++) pthread_join(threads[index], NULL);
    return 0;
}
