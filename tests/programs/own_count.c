// Prints the kernel's own count of its anonymous memory at the peak, after four threads have faulted at once.
#include "common.h"

static pthread_barrier_t barrier;

static void *work(void *unused) {
    resident(3001 * PAGE);
    pthread_barrier_wait(&barrier);
    pause();
    return unused;
}

int main(void) {
    static char text[PAGE];
    pthread_t thread;
    write_pages(text, 1);
    text[PAGE - 1] = 0;
    pthread_barrier_init(&barrier, NULL, 4);
    for (int index = 0; index < 3; index++) CHECK(pthread_create(&thread, NULL, work, NULL) == 0);
    char *own = resident(3001 * PAGE);
    pthread_barrier_wait(&barrier);
    CHECK(read(open("/proc/self/smaps_rollup", O_RDONLY), text, PAGE - 1) > 0);
    munmap(own, 3001 * PAGE);
    say(strstr(text, "Anonymous:"));
    _exit(0);
}
