// One thread maps code 300 times, while another sends it each signal that tracer could pause it with, one at a time.
// `signalled_loader COUNT` has handlers for the first COUNT of them, and fails unless each runs exactly as often as sent.
#include "common.h"

#include <semaphore.h>

static const int signals[] = {SIGCHLD, SIGURG, SIGWINCH};
static int handled;
static volatile int is_over;
static sem_t arrived;
static pthread_t mapper;

static void note(int signal) {
    (void)signal;
    sem_post(&arrived);
}

static void *send_signals(void *unused) {
    for (int round = 0; !is_over; round++) {
        pthread_kill(mapper, signals[round % handled]);
        CHECK(sem_wait(&arrived) == 0);
    }
    return unused;
}

int main(int count, char **arguments) {
    CHECK(count == 2 && sem_init(&arrived, 0, 0) == 0);
    handled = atoi(arguments[1]);
    for (int index = 0; index < handled; index++) signal(signals[index], note);
    int code = open(arguments[0], O_RDONLY);
    pthread_t sender;
    mapper = pthread_self();
    CHECK(pthread_create(&sender, NULL, send_signals, NULL) == 0);
    for (int round = 0; round < 300; round++) munmap(mapping(PAGE, PROT_READ | PROT_EXEC, MAP_PRIVATE, code), PAGE);
    is_over = 1;
    pthread_join(sender, NULL);
    CHECK(sem_trywait(&arrived) != 0);
    return 0;
}
