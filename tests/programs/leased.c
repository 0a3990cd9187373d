// Maps the memory file at a path, and holds a lease on it. A break of the lease would kill it.
#include "common.h"

int main(int count, char **arguments) {
    CHECK(count > 1);
    int file = open(arguments[1], O_RDWR);
    CHECK(file >= 0 && ftruncate(file, 8 * MIB) == 0 && fcntl(file, F_SETLEASE, F_WRLCK) == 0);
    write_pages(mapping(8 * MIB, READ_WRITE, MAP_SHARED, file), 8 * MIB);
    say("ready\n");
    await_input();
    return 0;
}
