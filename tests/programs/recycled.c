// A server that replaces its worker after 35 requests, each of which loses 40 KB. A worker builds a table first, and
// frees everything before it ends, as an interpreter does. It runs until it is killed.
#include "common.h"

#define REQUESTS 35

FRAME void *build_table(void) { return write_pages(malloc(2 * MIB), 2 * MIB); }
FRAME void *lose(void) { return write_pages(malloc(40000), 40000); }

int main(void) {
    say("ready\n");
    for (await_input();; await_children()) {
        if (fork() != 0) continue;
        void *table = build_table(), *lost[REQUESTS];
        for (int request = 0; request < REQUESTS; request++) {
            usleep(10000);
            lost[request] = lose();
        }
        for (int request = 0; request < REQUESTS; request++) free(lost[request]);
        free(table);
        _exit(0);
    }
}
