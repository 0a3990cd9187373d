// `unit_cost pair|call|fault` prints the nanoseconds for one malloc/free pair 20 frames deep, system call or page fault.
// `unit_cost blocks|pages N` holds N heap blocks or resident pages.
#define _GNU_SOURCE
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

enum { ROUNDS = 50000, BATCHES = 21, PAGE = 4096 };

static void *volatile sink;

// With _start, two frames of libc and main, this makes 20.
__attribute__((noinline)) static void pairs(int depth) {
    if (depth < 16) pairs(depth + 1);
    for (int round = 0; depth == 16 && round < ROUNDS; round++) {
        sink = malloc(32 + round % 256);
        free(sink);
    }
    sink = NULL;
}

static char *touch(size_t pages) {
    char *start = mmap(NULL, pages * PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    madvise(start, pages * PAGE, MADV_NOHUGEPAGE);
    for (size_t page = 0; page < pages; page++) ((volatile char *)start)[page * PAGE] = 1;
    return start;
}

// The same memory file over and over, so that millions of resident pages take little memory.
static int map_often(size_t pages) {
    int file = memfd_create("pages", 0);
    for (size_t done = 0; done < pages; done += ROUNDS)
        if (fallocate(file, 0, 0, ROUNDS * PAGE) || mmap(NULL, ROUNDS * PAGE, PROT_READ, MAP_SHARED | MAP_POPULATE, file, 0) == MAP_FAILED)
            return 1;
    return 0;
}

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1e9 + time.tv_nsec;
}

static int by_value(const void *first, const void *second) { return *(const double *)first < *(const double *)second ? -1 : 1; }

int main(int count, char **arguments) {
    if (count == 3) {
        size_t number = strtoul(arguments[2], NULL, 10);
        if (!strcmp(arguments[1], "pages")) return map_often(number);
        while (number--) sink = malloc(24);
        return 0;
    }
    double costs[BATCHES] = {0};
    for (int batch = 0; count == 2 && batch < BATCHES; batch++) {
        double start = now();
        if (!strcmp(arguments[1], "pair")) pairs(1);
        else if (!strcmp(arguments[1], "fault")) munmap(touch(ROUNDS), (size_t)ROUNDS * PAGE);
        else
            for (int round = 0; round < ROUNDS; round++) getppid();
        costs[batch] = (now() - start) / ROUNDS;
    }
    qsort(costs, BATCHES, sizeof *costs, by_value);
    printf("%.1f\n", costs[BATCHES / 2]);
    return 0;
}
