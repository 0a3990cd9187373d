// `reuse packed|apart|threaded`: loads 64 MiB in blocks of 64 KiB, frees them, and builds a little more in the same pages.
// Before that it holds 16 MiB that other code has written to, and makes small heap calls until it gets input.
// `reuse forked` only makes those calls, in two processes that are too small to get any later probe.
#include <poll.h>

#include "common.h"

enum { BLOCKS = 1024, BLOCK = 64 << 10, SMALL = 200 };

static void *blocks[BLOCKS];
static void *volatile last;
static int is_apart;

FRAME char *reserve(void) { return last = malloc(16 * MIB); }

FRAME void scribble(char *start) { write_pages(start, 16 * MIB); }

static void churn_until_input(void) {
    struct pollfd input = {.fd = 0, .events = POLLIN};
    while (poll(&input, 1, 0) == 0)
        for (int round = 0; round < 1000; round++) free(last = malloc(SMALL));
    await_input();
}

// A small block between two large ones keeps them from merging when they are freed.
FRAME void load(void) {
    for (int n = 0; n < BLOCKS; n++) {
        blocks[n] = write_pages(malloc(BLOCK), BLOCK);
        if (is_apart || n == BLOCKS - 1) last = malloc(2000);
    }
}

FRAME void build(size_t size) {
    for (size_t built = 0; built < 66 * MIB; built += size) {
        last = write_pages(malloc(size), size);
        free(last = malloc(SMALL));
    }
}

static void *work(void *unused) {
    load();
    for (int n = 0; n < BLOCKS; n++) free(blocks[n]);
    build(is_apart ? BLOCK : 100 << 10);
    return unused;
}

int main(int count, char **arguments) {
    pthread_t thread;
    is_apart = count > 1 && !strcmp(arguments[1], "apart");
    int is_forked = count > 1 && !strcmp(arguments[1], "forked");
    if (is_forked) CHECK(fork() >= 0);
    else scribble(reserve());
    churn_until_input();
    if (is_forked) return await_children(), 0;
    if (count > 1 && !strcmp(arguments[1], "threaded")) return pthread_create(&thread, NULL, work, NULL) || pthread_join(thread, NULL);
    return work(NULL) != NULL;
}
