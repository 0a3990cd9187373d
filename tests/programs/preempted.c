// Four threads share one CPU, so each is often preempted inside a probe. Two allocate in `left` and two in `right`.
#include "common.h"

#include <sched.h>

enum { THREADS = 4, CALLS = 25000 };

FRAME void *left(void *unused) {
    for (int call = 0; call < CALLS; call++) free(opaque(malloc(24)));
    return unused;
}

FRAME void *right(void *unused) {
    for (int call = 0; call < CALLS; call++) free(opaque(malloc(40)));
    return unused;
}

int main(void) {
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    CHECK(sched_setaffinity(0, sizeof one, &one) == 0);
    pthread_t threads[THREADS];
    for (int index = 0; index < THREADS; index++) {
        CHECK(pthread_create(&threads[index], NULL, index % 2 ? left : right, NULL) == 0);
    }
    for (int index = 0; index < THREADS; index++) pthread_join(threads[index], NULL);
    return 0;
}
