// A shared allocator with only malloc, calloc, realloc and free. It never reuses memory.
#include "common.h"

static _Alignas(16) char pool[4 * MIB];
static size_t used;

void *malloc(size_t size) { return pool + __atomic_fetch_add(&used, (size + 31) & ~(size_t)15, __ATOMIC_RELAXED); }
void *calloc(size_t count, size_t size) { return opaque(malloc(count * size)); }
void *realloc(void *block, size_t size) { return block ? memmove(malloc(size), block, size) : malloc(size); }
void free(void *block) { opaque(block); }
