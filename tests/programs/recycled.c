// A server that replaces its worker after 35 requests, each of which loses 40 KB. A worker also builds a table first, and
// keeps a log of its requests, which it frees. It runs until it is killed.
#include "common.h"

#define REQUESTS 35

FRAME void *build_table(void) { return write_pages(malloc(2 * MIB), 2 * MIB); }
FRAME void *log_request(void) { return write_pages(untouched(10 * PAGE), 10 * PAGE); }
FRAME void *lose(void) { return write_pages(malloc(40000), 40000); }

int main(void) {
    say("ready\n");
    for (await_input();; await_children()) {
        if (fork() != 0) continue;
        void *table = build_table(), *logs[REQUESTS];
        for (int request = 0; request < REQUESTS; request++) {
            usleep(10000);
            opaque(lose());
            logs[request] = log_request();
        }
        for (int request = 0; request < REQUESTS; request++) munmap(logs[request], 10 * PAGE);
        free(table);
        _exit(0);
    }
}
