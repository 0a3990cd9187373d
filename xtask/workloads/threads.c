// `threads COUNT`: each thread keeps 10,000 heap blocks, and replaces one at random 500,000 times, flat out.
#include <pthread.h>
#include <stdint.h>
#include <stdlib.h>

enum { BLOCKS = 10000, ROUNDS = 500000, MOST_THREADS = 64 };

static void *replace_blocks(void *seed) {
    void *volatile *blocks = calloc(BLOCKS, sizeof *blocks);
    uint64_t random = (uintptr_t)seed;
    for (int round = 0; round < ROUNDS; round++) {
        random = random * 6364136223846793005u + 1;
        size_t slot = (random >> 32) % BLOCKS;
        free(blocks[slot]);
        blocks[slot] = malloc(16 + (random >> 55));
    }
    return NULL;
}

int main(int count, char **arguments) {
    pthread_t threads[MOST_THREADS];
    intptr_t wanted = count == 2 ? atoi(arguments[1]) : 0;
    if (wanted < 1 || wanted > MOST_THREADS) return 2;
    for (intptr_t n = 0; n < wanted; n++)
        if (pthread_create(&threads[n], NULL, replace_blocks, (void *)n)) return 1;
    for (intptr_t n = 0; n < wanted; n++) pthread_join(threads[n], NULL);
    return 0;
}
