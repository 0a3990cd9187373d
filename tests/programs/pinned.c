// Memory that is in no anonymous page, and that the kernel cannot take back: `pinned KIND`. Then it waits for input.
// With HIDDEN in its environment, it is not dumpable.
// The file `data` has 6 MiB, which any user may lock.
#include "common.h"

#include <linux/if_packet.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

FRAME void pin(void) { CHECK(mlock(mapping(6 * MIB, PROT_READ, MAP_PRIVATE, open("data", O_RDONLY)), 6 * MIB) == 0); }

// The file counts once, however many lock it, and no longer once it is unlocked.
static void locks(void) {
    in_children(3, pin);
    char *part = mapping(5 * MIB, PROT_READ, MAP_PRIVATE | MAP_LOCKED, open("data", O_RDONLY));
    CHECK(munlock(part, 5 * MIB) == 0);
    opaque(resident(4 * MIB));
}

static void grown(void) {
    void *first = mapping(MIB, PROT_READ, MAP_SHARED | MAP_LOCKED, open("data", O_RDONLY));
    CHECK(mremap(first, MIB, 6 * MIB, MREMAP_MAYMOVE) != MAP_FAILED);
}

static void stuff(int descriptor) {
    static char bytes[32768];
    CHECK(fcntl(descriptor, F_SETFL, O_NONBLOCK) == 0);
    while (write(descriptor, bytes, sizeof bytes) > 0) {}
}

static void pipes(void) {
    for (int made = 0, ends[2]; made < 30; made++) {
        CHECK(pipe(ends) == 0 && fcntl(ends[1], F_SETPIPE_SZ, MIB) > 0);
        stuff(ends[1]);
    }
}

// Each holds about 200 KiB. Half of the senders are closed.
static void sockets(void) {
    for (int made = 0, ends[2], size = 100000; made < 150; made++) {
        CHECK(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0);
        CHECK(setsockopt(ends[0], SOL_SOCKET, SO_SNDBUF, &size, sizeof size) == 0);
        stuff(ends[0]);
        if (made % 2) close(ends[0]);
    }
}

// As many clients write and close, and nobody accepts them.
static void backlog(void) {
    struct sockaddr_un address = {.sun_family = AF_UNIX, .sun_path = "socket"};
    int listener = socket(AF_UNIX, SOCK_STREAM, 0), size = 100000;
    unlink(address.sun_path);
    CHECK(bind(listener, (void *)&address, sizeof address) == 0 && listen(listener, 150) == 0);
    for (int made = 0; made < 150; made++) {
        int client = socket(AF_UNIX, SOCK_STREAM, 0);
        CHECK(setsockopt(client, SOL_SOCKET, SO_SNDBUF, &size, sizeof size) == 0);
        CHECK(connect(client, (void *)&address, sizeof address) == 0);
        stuff(client);
        close(client);
    }
}

// 1,000 sockets that hold nothing, in a process that has moved enough data to be counted.
static void idle(void) {
    static char bytes[65536];
    for (int made = 0, ends[2]; made < 500; made++) CHECK(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0);
    for (int sink = open("/dev/null", O_WRONLY), done = 0; done < 32; done++) CHECK(write(sink, bytes, sizeof bytes) > 0);
}

static void memfd(void) { CHECK(fallocate(memfd_create("kept", 0), 0, 0, 20 * MIB) == 0); }

// It deletes an older memory file while it has one of its own, and then grows.
static void replace(const char *older) {
    memfd();
    CHECK(unlink(older) == 0);
    opaque(resident(20 * MIB));
}

static void inodes(const char *folder) {
    for (int made = 0; made < 4000; made++) {
        char path[256];
        snprintf(path, sizeof path, "%s/%d", folder, made);
        CHECK((made % 2 ? mkdir(path, 0700) : close(creat(path, 0600))) == 0);
    }
}

// A child waits in `splice`, which keeps its pipe locked, while the parent ends others.
static void splicing(void) {
    int sockets[2], ends[2];
    CHECK(socketpair(AF_UNIX, SOCK_STREAM, 0, sockets) == 0 && pipe(ends) == 0);
    pid_t waiter = fork();
    if (waiter == 0) _exit(splice(sockets[0], NULL, ends[1], NULL, 1, 0) != 1);
    for (int round = 0, status; round < 20; round++) {
        pid_t child = fork();
        if (child == 0) _exit(0);
        CHECK(waitpid(child, &status, 0) == child);
    }
    CHECK(write(sockets[1], "", 1) == 1);
    await_children();
}

FRAME void ring(void) {
    struct tpacket_req shape = {.tp_block_size = 65536, .tp_block_nr = 512, .tp_frame_size = 65536, .tp_frame_nr = 512};
    int packets = socket(AF_PACKET, SOCK_RAW, 0);
    CHECK(setsockopt(packets, SOL_PACKET, PACKET_RX_RING, &shape, sizeof shape) == 0);
    opaque(mapping(32 * MIB, READ_WRITE, MAP_SHARED, packets));
}

int main(int count, char **arguments) {
    CHECK(count >= 2 && prctl(PR_SET_DUMPABLE, !getenv("HIDDEN"), 0, 0, 0) == 0);
    if (strcmp(arguments[1], "file") == 0) pin();
    else if (strcmp(arguments[1], "locks") == 0) locks();
    else if (strcmp(arguments[1], "pipes") == 0) pipes();
    else if (strcmp(arguments[1], "sockets") == 0) sockets();
    else if (strcmp(arguments[1], "splice") == 0) splicing();
    else if (strcmp(arguments[1], "memfd") == 0) memfd();
    else if (strcmp(arguments[1], "replace") == 0) replace(arguments[2]);
    else if (strcmp(arguments[1], "grown") == 0) grown();
    else if (strcmp(arguments[1], "backlog") == 0) backlog();
    else if (strcmp(arguments[1], "idle") == 0) idle();
    else if (strcmp(arguments[1], "ring") == 0) ring();
    else inodes(arguments[2]);
    say("ready\n");
    await_input();
    return 0;
}
