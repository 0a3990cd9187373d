// Signal handlers that run during a call of the program's own allocator.
// `interrupted stack` allocates in one, on a signal stack above the thread's. `interrupted quiet` has that stack, and a
// handler that does nothing. `interrupted fork` forks in one, and each child returns from it.
#include "common.h"

#include <sys/time.h>

static _Alignas(16) char pool[4096];
static volatile sig_atomic_t raises, is_child, forks;

__attribute__((noipa)) void *malloc(size_t size) {
    if (raises) {
        raises = 0;
        raise(SIGUSR1);
    }
    return opaque(size ? pool : NULL);
}

void *calloc(size_t count, size_t size) { return memset(malloc(1), 0, count * size); }
__attribute__((noipa)) void free(void *block) { opaque(block); }

static void allocate(int signal) { opaque(malloc(signal)); }
static void do_nothing(int signal) { (void)signal; }

static void split(int signal) {
    (void)signal;
    if (is_child) return;
    is_child = _Fork() == 0;
    forks++;
}

static void on_signal_stack(void (*handler)(int)) {
    // It lies in the caller's frame, and so above the allocator's.
    char above[65536];
    CHECK(sigaltstack(&(stack_t){.ss_sp = above, .ss_size = sizeof above}, NULL) == 0);
    CHECK(sigaction(SIGUSR1, &(struct sigaction){.sa_handler = handler, .sa_flags = SA_ONSTACK}, NULL) == 0);
    for (int call = 0; call < 10; call++) {
        raises = 1;
        CHECK(opaque(malloc(100)) == pool);
    }
}

static void forking(void) {
    CHECK(signal(SIGALRM, split) != SIG_ERR);
    for (int round = 0; round < 40; round++) {
        CHECK(setitimer(ITIMER_REAL, &(struct itimerval){.it_value.tv_usec = 1000}, NULL) == 0);
        while (forks == round) CHECK(opaque(malloc(100)) == pool);
        if (is_child) _exit(0);
        await_children();
    }
}

int main(int count, char **arguments) {
    CHECK(count == 2 && prctl(PR_SET_DUMPABLE, 0, 0, 0, 0) == 0);
    say("ready\n");
    await_input();
    if (strcmp(arguments[1], "fork") == 0) forking();
    else on_signal_stack(strcmp(arguments[1], "stack") == 0 ? allocate : do_nothing);
    say("done\n");
    return 0;
}
