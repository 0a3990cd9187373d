// `odd_names FILE N` reads 16 MiB of FILE, and touches N MiB of a 64 MiB block in a function named like markup.
// Before that, a child makes two small allocations.
#include "common.h"

FRAME void odd(size_t size) __asm__("\"</script><img src=x onerror=alert(1)>&\"");
FRAME void odd(size_t size) { opaque(write_pages(malloc(64 * MIB), size)); }

FRAME void small(void) {
    opaque(malloc(10));
    opaque(malloc(20));
}

int main(int count, char **arguments) {
    CHECK(count > 2);
    in_children(1, small);
    read_pages(mapping(16 * MIB, PROT_READ, MAP_PRIVATE, open(arguments[1], O_RDONLY)), 16 * MIB);
    odd(mebibytes(arguments[2]));
    return 0;
}
