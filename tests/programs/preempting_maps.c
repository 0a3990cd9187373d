// A thread allocates flat out. On the same CPU, the first one wakes 2,000 times to map 1 MiB, and so preempts its probes.
#include "common.h"

#include <sched.h>

static volatile int is_done;

static void *allocate(void *unused) {
    while (!is_done) free(opaque(malloc(24)));
    return unused;
}

int main(void) {
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    pthread_t thread;
    CHECK(sched_setaffinity(0, sizeof one, &one) == 0 && mallopt(M_ARENA_MAX, 1) == 1);
    CHECK(pthread_create(&thread, NULL, allocate, NULL) == 0);
    for (int round = 0; round < 2000; round++) {
        usleep(200);
        untouched(MIB);
    }
    is_done = 1;
    return pthread_join(thread, NULL);
}
