// `write_file PATH` writes 48 MiB to a file, or to a memfd for "-", without mapping it.
#include "common.h"

int main(int count, char **arguments) {
    CHECK(count == 2);
    int file = strcmp(arguments[1], "-") ? open(arguments[1], O_WRONLY | O_CREAT, 0600) : memfd_create("scratch", 0);
    const char *block = resident(MIB);
    for (int round = 0; round < 48; round++) CHECK(write(file, block, MIB) == MIB);
    return 0;
}
