// `leak heap|mapping` loses 1 MiB a second among heavy churn, beside a cache that levels off and a sawtooth.
// It runs until it is killed.
#include "common.h"
#include <time.h>

#define PIECE ((size_t)32 << 10)
#define PIECES_A_SECOND 32
#define SLOTS 4096
#define CACHED_PIECES 400
#define TOOTH_PIECES 256

static long pieces_due(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * PIECES_A_SECOND + now.tv_nsec / (1000000000 / PIECES_A_SECOND);
}

FRAME void churn(void) {
    static void *slots[SLOTS];
    for (int call = 0; call < 500; call++) {
        void **slot = &slots[random() % SLOTS];
        free(*slot);
        *slot = write_pages(malloc(16 + random() % 1000), 1);
    }
    munmap(resident(16 * PAGE), 16 * PAGE);
}

FRAME void lose(int mapped) { opaque(write_pages(mapped ? untouched(PIECE) : malloc(PIECE), PIECE)); }

FRAME void fill_cache(void) {
    static int cached;
    for (int piece = 0; piece < 3 && cached < CACHED_PIECES; piece++, cached++) opaque(write_pages(malloc(PIECE), PIECE));
}

FRAME void saw(void) {
    static char *tooth[TOOTH_PIECES];
    static int height;
    for (int piece = 0; piece < 2; piece++) tooth[height++] = resident(PIECE);
    if (height < TOOTH_PIECES) return;
    while (height > 0) munmap(tooth[--height], PIECE);
}

int main(int count, char **arguments) {
    CHECK(count > 1);
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY, 0, 0, 0);
    churn();
    say("ready\n");
    await_input();
    for (long done = pieces_due();; usleep(1000)) {
        churn();
        for (; done < pieces_due(); done++) {
            lose(strcmp(arguments[1], "mapping") == 0);
            fill_cache();
            saw();
        }
    }
}
