// `late_allocator LIBRARY` loads an allocator with dlopen, and at once takes 12,345 bytes from it.
#include "common.h"

#include <dlfcn.h>

FRAME void use(void *(*allocate)(size_t)) { opaque(allocate(12345)); }

int main(int count, char **arguments) {
    CHECK(count == 2);
    void *library = dlopen(arguments[1], RTLD_NOW);
    CHECK(library);
    use((void *(*)(size_t))dlsym(library, "malloc"));
    return 0;
}
