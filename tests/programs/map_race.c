// Four threads map and unmap 1 MiB over and over, so the kernel keeps giving one the address that another has freed.
#include "common.h"

static void *work(void *unused) {
    for (int round = 0; round < ROUNDS; round++) CHECK(munmap(untouched(MIB), MIB) == 0);
    return unused;
}

int main(void) {
    pthread_t threads[4];
    for (int index = 0; index < 4; index++) CHECK(pthread_create(&threads[index], NULL, work, NULL) == 0);
    for (int index = 0; index < 4; index++) pthread_join(threads[index], NULL);
    return 0;
}
