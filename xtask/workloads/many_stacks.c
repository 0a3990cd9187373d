// `many_stacks COUNT` holds one heap block from each of that many call stacks, which are 20 frames deep and part at random.
// `many_stacks COUNT crowded` also marks a phase for every 2 of them, and forks a child for every 20.
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

typedef void *Step(uint64_t route, int depth);
static Step *const steps[4];

#define STEP(name, size)                                                                                      \
    __attribute__((noipa)) static void *name(uint64_t route, int depth) {                                     \
        void *block = depth ? steps[route >> 62](route << 2, depth - 1) : malloc(128 + (route >> 56));        \
        return memset(block, 1, size + (depth & 1));                                                          \
    }
STEP(north, 16)
STEP(east, 32)
STEP(south, 48)
STEP(west, 64)
static Step *const steps[4] = {north, east, south, west};

static void mark(uint64_t stack) {
    char path[64];
    snprintf(path, sizeof path, "/dev/null/tracer/%s/step %lu", stack % 2 ? "end" : "begin", stack / 2);
    if (access(path, F_OK) == 0) exit(1);
}

int main(int count, char **arguments) {
    uint64_t stacks = count > 1 ? strtoul(arguments[1], NULL, 10) : 0;
    for (uint64_t stack = 0; stack < stacks; stack++) {
        if (count > 2) mark(stack);
        north(stack * 0x9e3779b97f4a7c15, 19);
        if (count == 2 || stack % 20 != 0) continue;
        if (fork() == 0) _exit(north(stack, 3) == NULL);
        wait(NULL);
    }
    return 0;
}
