// A service whose size is steady while everything in it is replaced: heap blocks, mappings at ever new addresses,
// threads, and ten child processes a second. It is light enough for tracer to keep its heap probes.
#include <pthread.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

enum { BLOCKS = 4096, BLOCKS_A_TICK = 200, MAPPED = 256 << 10, TICK_MICROSECONDS = 50000 };

static void *blocks[BLOCKS];

static void *replace_blocks(void *unused) {
    for (int n = 0; n < BLOCKS_A_TICK; n++) {
        size_t slot = rand() % BLOCKS, size = 16 + rand() % 8192;
        free(blocks[slot]);
        blocks[slot] = memset(malloc(size), 1, size);
    }
    return unused;
}

static void map_briefly(uintptr_t tick) {
    void *hint = (void *)((1ul << 40) + tick * 2 * MAPPED);
    void *start = mmap(hint, MAPPED, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    munmap(memset(start, 1, MAPPED), MAPPED);
}

static void run_child(int executes) {
    if (fork() == 0) {
        if (executes) execl("/bin/true", "true", NULL);
        replace_blocks(NULL);
        _exit(0);
    }
    wait(NULL);
}

int main(void) {
    for (uintptr_t tick = 0;; tick++) {
        pthread_t thread;
        if (pthread_create(&thread, NULL, replace_blocks, NULL) || pthread_join(thread, NULL)) return 1;
        map_briefly(tick);
        if (tick % 2) run_child(tick % 4 == 1);
        usleep(TICK_MICROSECONDS);
    }
}
