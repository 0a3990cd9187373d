// What the test programs share. They avoid stdio, so that every heap call is one that they spell out.
#pragma once
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include <fcntl.h>
#include <malloc.h>
#include <pthread.h>
#include <signal.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

// The tests pass the size of this kernel's pages.
#ifndef PAGE_SIZE_BYTES
#define PAGE_SIZE_BYTES 4096
#endif
#define PAGE ((size_t)PAGE_SIZE_BYTES)
#define MIB ((size_t)1 << 20)
#define READ_WRITE (PROT_READ | PROT_WRITE)
#define ANONYMOUS (MAP_PRIVATE | MAP_ANONYMOUS)
// A function that stays a frame of its own.
#define FRAME __attribute__((noipa)) static
#define CHECK(condition) ((condition) ? (void)0 : _exit(99))

// Transparent huge pages would round the expected values.
__attribute__((constructor)) static void small_pages(void) { prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0); }

// Hides a pointer from the optimizer. After a call, it also keeps that call from becoming a jump.
static inline void *opaque(void *pointer) {
    __asm__ volatile("" : "+r"(pointer) : : "memory");
    return pointer;
}

static inline char *write_pages(void *start, size_t size) {
    char *bytes = (char *)opaque(start);
    for (size_t at = 0; at < size; at += PAGE) ((volatile char *)bytes)[at] = 1;
    return bytes;
}

static inline char *read_pages(void *start, size_t size) {
    char *bytes = (char *)opaque(start);
    for (size_t at = 0; at < size; at += PAGE) (void)((volatile char *)bytes)[at];
    return bytes;
}

static inline char *mapping(size_t size, int protection, int flags, int descriptor) {
    void *start = mmap(NULL, size, protection, flags, descriptor, 0);
    CHECK(start != MAP_FAILED);
    return (char *)start;
}

static inline char *untouched(size_t size) { return mapping(size, READ_WRITE, ANONYMOUS, -1); }
static inline char *resident(size_t size) { return write_pages(untouched(size), size); }
static inline size_t mebibytes(const char *text) { return strtoul(text, NULL, 10) * MIB; }
static inline void say(const char *text) { CHECK(write(1, text, strlen(text)) > 0); }

// Waits for one byte on stdin, or for its end.
static inline void await_input(void) {
    char byte;
    CHECK(read(0, &byte, 1) >= 0);
}

static inline void await_children(void) {
    int status;
    while (wait(&status) > 0) CHECK(status == 0);
}

// Runs `work` in `count` children that are all alive, with their work done, at one moment.
static inline void in_children(int count, void (*work)(void)) {
    int done[2], hold[2];
    char byte = 0;
    CHECK(pipe(done) == 0 && pipe(hold) == 0);
    for (int child = 0; child < count; child++) {
        if (fork() != 0) continue;
        close(hold[1]);
        work();
        CHECK(write(done[1], &byte, 1) == 1);
        _exit((int)read(hold[0], &byte, 1));
    }
    for (int child = 0; child < count; child++) CHECK(read(done[0], &byte, 1) == 1);
    close(hold[1]);
    await_children();
}
