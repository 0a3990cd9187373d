// Holds 128 MiB for no longer than it takes to touch it, then reads 160 MiB of the file `data`.
#include "common.h"

int main(void) {
    munmap(resident(128 * MIB), 128 * MIB);
    read_pages(mapping(160 * MIB, PROT_READ, MAP_PRIVATE, open("data", O_RDONLY)), 160 * MIB);
    return 0;
}
