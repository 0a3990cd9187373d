// `many_stacks COUNT` holds one heap block from each of that many call stacks, which are 20 frames deep and part at random.
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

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

int main(int count, char **arguments) {
    uint64_t stacks = count == 2 ? strtoul(arguments[1], NULL, 10) : 0;
    for (uint64_t stack = 0; stack < stacks; stack++) north(stack * 0x9e3779b97f4a7c15, 19);
    return 0;
}
