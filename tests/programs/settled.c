// Has memory of every kind before the trace. After a byte of input it unmaps the largest part, and maps more.
#include "common.h"

static char table[4 * MIB];

FRAME void later(void) { resident(48 * MIB); }

int main(void) {
    int file = open("data", O_RDONLY);
    write_pages(table, sizeof table);
    write_pages(sbrk(8 * MIB), 8 * MIB);
    read_pages(mapping(12 * MIB, PROT_READ, MAP_PRIVATE, file), 12 * MIB);
    // The file mappings between them keep the kernel from merging these.
    write_pages(untouched(1024 * MIB), 16 * MIB);
    write_pages(mapping(6 * MIB, READ_WRITE, MAP_PRIVATE, file), 6 * MIB);
    char *largest = resident(32 * MIB);
    say("ready\n");
    await_input();
    munmap(largest, 32 * MIB);
    later();
    say("grown\n");
    await_input();
    return 0;
}
