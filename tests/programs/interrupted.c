// Signal handlers that run during a call of the program's own allocator.
// `interrupted stack` allocates in one, on a signal stack above the thread's, and `low` on one below it. `quiet` has the
// upper stack, and a handler that does nothing. `ignored` is `stack` after a call that met an ignored signal.
// `interrupted fork` forks in one, and each child returns from it.
#include "common.h"

#include <sys/time.h>

enum { STACK = 65536 };

static _Alignas(16) char pool[4096];
static volatile char *guarded;
static volatile sig_atomic_t raises, faults, is_child, forks;

__attribute__((noipa)) void *malloc(size_t size) {
    if (raises) {
        int signal = raises;
        raises = 0;
        CHECK(kill(getpid(), signal) == 0);
    }
    if (faults) {
        faults = 0;
        // The handler opens the page. Unlike `kill`, this gives a signal with no system call before it.
        *guarded = 1;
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

static void open_and_allocate(int signal) {
    allocate(signal);
    CHECK(mprotect((void *)guarded, PAGE, READ_WRITE) == 0);
}

static void handle_on(char *stack, int signal, void (*handler)(int)) {
    CHECK(sigaltstack(&(stack_t){.ss_sp = stack, .ss_size = STACK}, NULL) == 0);
    CHECK(sigaction(signal, &(struct sigaction){.sa_handler = handler, .sa_flags = SA_ONSTACK}, NULL) == 0);
}

static void raising(char *stack, void (*handler)(int)) {
    handle_on(stack, SIGUSR1, handler);
    for (int call = 0; call < 10; call++) {
        raises = SIGUSR1;
        CHECK(opaque(malloc(100)) == pool);
    }
}

// Both calls keep their return address in the same place.
static void after_an_ignored_signal(char *stack) {
    static volatile int first_returns;
    handle_on(stack, SIGSEGV, open_and_allocate);
    guarded = mapping(PAGE, PROT_NONE, ANONYMOUS, -1);
    raises = SIGWINCH;
    opaque(malloc(100));
    CHECK(++first_returns == 1);
    faults = 1;
    opaque(malloc(200));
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
    // It lies in a caller's frame, and so above the allocator's.
    char above[STACK];
    CHECK(count == 2 && prctl(PR_SET_DUMPABLE, 0, 0, 0, 0) == 0);
    say("ready\n");
    await_input();
    if (strcmp(arguments[1], "fork") == 0) forking();
    else if (strcmp(arguments[1], "ignored") == 0) after_an_ignored_signal(above);
    else if (strcmp(arguments[1], "low") == 0) raising(untouched(STACK), allocate);
    else raising(above, strcmp(arguments[1], "stack") == 0 ? allocate : do_nothing);
    say("done\n");
    return sigaltstack(&(stack_t){.ss_flags = SS_DISABLE}, NULL);
}
