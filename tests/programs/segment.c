// Attaches and fills a System V segment of 40 MiB, detaches it, and maps 30 MiB.
#include "common.h"

#include <sys/shm.h>

int main(void) {
    int id = shmget(IPC_PRIVATE, 40 * MIB, 0600);
    void *start = shmat(id, NULL, 0);
    CHECK(shmctl(id, IPC_RMID, NULL) == 0 && (intptr_t)start != -1);
    CHECK(shmdt(write_pages(start, 40 * MIB)) == 0);
    untouched(30 * MIB);
    return 0;
}
