// marks PHASES: prints the nanoseconds that a mark takes. marks 0 SECONDS: bumps of memory from 4,096 stacks.
#include <malloc.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#define STACKS 4096

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec + time.tv_nsec / 1e9;
}

static char *descend(unsigned path, size_t size);
static volatile unsigned turns;

// The count keeps each call from becoming a jump.
__attribute__((noipa)) static char *left(unsigned path, size_t size) { char *block = descend(path, size); return turns++, block; }
__attribute__((noipa)) static char *right(unsigned path, size_t size) { char *block = descend(path, size); return turns--, block; }

static char *descend(unsigned path, size_t size) {
    if (path > 1) return (path % 2 ? left : right)(path / 2, size);
    char *block = malloc(size);
    return block == NULL ? NULL : memset(block, 1, size);
}

static void bumps(double seconds) {
    static char *blocks[STACKS];
    mallopt(M_MMAP_THRESHOLD, 1 << 17); // A free then gives its pages back.
    for (double end = now() + seconds; now() < end; usleep(2000)) {
        unsigned first = (unsigned)rand();
        for (unsigned step = 0; step < 40; step++) {
            unsigned path = (first + step * 97) % STACKS;
            free(blocks[path]);
            blocks[path] = rand() % 4 ? NULL : descend(STACKS + path, 140000 + (size_t)rand() % 100000);
        }
    }
}

int main(int count, char **arguments) {
    int phases = count > 1 ? atoi(arguments[1]) : 0;
    if (count > 2) bumps(atof(arguments[2]));
    double start = now();
    for (int mark = 0; mark < 2 * phases; mark++) {
        char path[64];
        snprintf(path, sizeof path, "/dev/null/tracer/%s/step %d", mark % 2 ? "end" : "begin", mark / 2);
        if (access(path, F_OK) == 0) return 1;
    }
    if (phases > 0) printf("%.0f\n", (now() - start) * 1e9 / (2 * phases));
    return 0;
}
