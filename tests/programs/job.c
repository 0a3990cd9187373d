// The `./job` of the manual's examples: it holds 64 MiB, through the pool functions that one of them names.
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

__attribute__((noipa)) void *pool_take(size_t size) { return memset(malloc(size), 1, size); }

__attribute__((noipa)) void *pool_resize(void *block, size_t size) { return memset(realloc(block, size), 1, size); }

__attribute__((noipa)) void pool_give(void *block) { free(block); }

int main(void) {
    if (access("/dev/null/tracer/begin/load", F_OK) == 0) return 1;
    pool_give(pool_resize(pool_take(1 << 20), 64 << 20));
    return 0;
}
