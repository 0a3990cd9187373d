// Keeps 3 MiB in a private allocator that has jemalloc's marks under a prefix, and calls a binding that only looks like one.
#include "common.h"

#define EXPORTED __attribute__((noipa))

const char *db_je_malloc_conf;
void (*db_je_malloc_message)(const char *) = say;

EXPORTED void *db_je_mallocx(size_t size, int flags) {
    if (flags != 0) db_je_malloc_message("<jemalloc>: Malformed conf string\n");
    return untouched(size);
}

EXPORTED void db_je_sdallocx(void *block, size_t size, int flags) { CHECK(madvise(block, size, MADV_DONTNEED) == flags); }

// As with cgo, the argument is the address of the arguments.
EXPORTED void *binding_mallocx(size_t *arguments) { return opaque(db_je_mallocx(arguments[0], 0)); }
EXPORTED void binding_sdallocx(size_t *arguments) { db_je_sdallocx((void *)arguments[1], arguments[0], 0); }

EXPORTED void *db_je_malloc_default(size_t size) { return untouched(size); }
EXPORTED void *db_je_malloc(size_t size) { return db_je_malloc_default(size); }

// With INLINED, the caller holds a copy of malloc, as after link-time optimisation.
#ifdef INLINED
#define db_je_malloc db_je_malloc_default
#endif

FRAME void keep(void) { write_pages(db_je_malloc(3 * MIB), 3 * MIB); }

int main(void) {
    size_t arguments[2] = {MIB};
    arguments[1] = (size_t)binding_mallocx(arguments);
    binding_sdallocx(arguments);
    keep();
}
