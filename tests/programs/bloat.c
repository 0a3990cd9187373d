// Heaps for `tracer inspect`. The argument chooses the case. It then says "ready" with its allocator's own count of live
// bytes. It answers a `t` with the bytes that malloc_trim has returned, and a `g` by growing and saying "ready" again.
#include "common.h"

#include <stdio.h>

#define THREADS 6

int mallctl(const char *, void *, size_t *, void *, size_t) __attribute__((weak));

static char *filled(size_t size) { return opaque(memset(opaque(malloc(size)), 'S', size)); }

// One block in `step` stays. They are freed out of order.
static void fragment(size_t size, size_t blocks, size_t step) {
    char **all = (char **)untouched(blocks * sizeof *all);
    for (size_t at = 0; at < blocks; at++) all[at] = filled(size);
    for (size_t turn = 0, at = 0; turn < blocks; turn++, at = (at + 7919) % blocks)
        if (at % step) free(all[at]);
    munmap(all, blocks * sizeof *all);
}

static pthread_barrier_t done;

// It leaves 1 MiB live in 8, 0.5 MiB of stack, and 220 KiB in its cache.
static void *worker(void *unused) {
    char deep[MIB / 2], *cached[64][7];
    write_pages(deep, sizeof deep);
    for (int at = 0; at < 64 * 7; at++) cached[at / 7][at % 7] = filled(24 + at / 7 * 16);
    fragment(16 * 1024 - 8, 512, 8);
    for (int at = 0; at < 64 * 7; at++) free(cached[at / 7][at % 7]);
    pthread_barrier_wait(&done);
    pause();
    return unused;
}

static void *free_all(void *unused) {
    char *blocks[64 * 1024];
    for (int at = 0; at < 64 * 1024; at++) blocks[at] = filled(56);
    for (int at = 0; at < 64 * 1024; at++) free(blocks[at]);
    pthread_barrier_wait(&done);
    pause();
    return unused;
}

static void *churn(void *unused) {
    char *blocks[4096] = {0};
    for (unsigned turn = 0, seed = 1;; turn++) {
        char **block = &blocks[rand_r(&seed) % 4096];
        free(*block);
        *block = filled(16 + rand_r(&seed) % (turn % 64 ? 200 : 60000));
        if (turn == 50000) pthread_barrier_wait(&done);
    }
    return unused;
}

static void *spin(void *unused) {
    pthread_barrier_wait(&done);
    for (;;) opaque(unused);
    return unused;
}

static void start_threads(unsigned count, void *(*work)(void *)) {
    pthread_t thread;
    pthread_barrier_init(&done, NULL, count + 1);
    for (unsigned at = 0; at < count; at++) CHECK(pthread_create(&thread, NULL, work, NULL) == 0);
    pthread_barrier_wait(&done);
}

static void forge(size_t header) {
    for (int at = 0; at < 20000; at++) {
        size_t *block = (size_t *)filled(1000);
        if (at % 5000 == 100) ((volatile size_t *)opaque(block))[-1] = header;
    }
}

static size_t resident_bytes(void) {
    char text[2048] = "";
    int file = open("/proc/self/smaps_rollup", O_RDONLY);
    CHECK(read(file, text, sizeof text - 1) > 0 && close(file) == 0);
    return strtoul(strstr(text, "Anonymous:") + 10, NULL, 10) * 1024;
}

static size_t live_bytes(void) {
    size_t bytes, length = sizeof bytes, epoch = 1;
    if (mallctl == NULL) {
#if __GLIBC_PREREQ(2, 33)
        struct mallinfo2 info = mallinfo2();
#else
        struct mallinfo info = mallinfo();
#endif
        return info.uordblks + info.hblkhd;
    }
    CHECK(mallctl("epoch", NULL, NULL, &epoch, length) == 0 && mallctl("stats.allocated", &bytes, &length, NULL, 0) == 0);
    return bytes;
}

static void tell(const char *word, size_t number) {
    char line[64];
    snprintf(line, sizeof line, "%s %zu\n", word, number);
    say(line);
}

int main(int count, char **arguments) {
    static char variables[2 * MIB];
    CHECK(count > 1);
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY, 0, 0, 0);
    const char *kind = arguments[1];
    if (!strcmp(kind, "mixed")) {
        // 4 MiB live in 32; a block of 16 MiB, and one that is hardly touched; 1 MiB live in 16 of fast chunks.
        write_pages(variables, sizeof variables);
        fragment(64 * 1024 - 8, 512, 8);
        filled(16 * MIB);
        opaque(malloc(64 * MIB));
        resident(3 * MIB);
        fragment(56, 256 * 1024, 16);
    } else if (!strcmp(kind, "threads")) {
        start_threads(THREADS, worker);
    } else if (!strcmp(kind, "unusual")) {
        // Others move the break, before malloc, between its calls and after them. 20 MiB are live, and 9 are not malloc's.
        write_pages(sbrk(MIB), MIB);
        for (int round = 0; round < 2; round++) fragment(1016, 4096, 1), write_pages(sbrk(4 * MIB), 4 * MIB);
        for (size_t size = 1; size <= 2; size++) write_pages(realloc(aligned_alloc(64 * size, 5 * MIB), size * 4 * MIB), size * 4 * MIB);
    } else if (!strcmp(kind, "ends")) {
        start_threads(THREADS, free_all);
    } else if (!strcmp(kind, "dangling")) {
        // A use after free cuts a list of free blocks.
        static char *blocks[20000];
        for (int at = 0; at < 20000; at++) blocks[at] = filled(40);
        for (int at = 0; at < 20000; at++) free(blocks[at]);
        *(volatile size_t *)opaque(blocks[19000]) = 0;
    } else if (!strcmp(kind, "busy")) {
        start_threads(2, churn);
    } else if (!strcmp(kind, "crowded")) {
        for (size_t at = 0; at < 256 * MIB / 32; at++) filled(24);
        start_threads(strtoul(arguments[2], NULL, 0), spin);
    } else if (!strcmp(kind, "forged")) {
        forge(strtoul(arguments[2], NULL, 0));
    } else {
        fragment(1000, 32 * 1024, 1);
        if (!strcmp(kind, "swapped")) CHECK(madvise((char *)sbrk(0) - 16 * MIB, 8 * MIB, 21 /* MADV_PAGEOUT */) == 0);
        if (!strcmp(kind, "forked") && fork() == 0) await_input(), _exit(0);
    }
    tell("ready", strstr("mixed threads", kind) ? live_bytes() : 0);
    for (char letter; read(0, &letter, 1) == 1;) {
        size_t before = resident_bytes();
        if (letter == 't') malloc_trim(0), tell("trimmed", before - resident_bytes());
        if (letter == 'g') fragment(5000, 1000, 1), tell("ready", 0);
    }
    _exit(0);
}
