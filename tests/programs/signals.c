// Names each signal that it gets, one a line, and exits at the end of its input.
#include "common.h"

static void announce(int number) { say(number == SIGINT ? "INT\n" : number == SIGTERM ? "TERM\n" : "WINCH\n"); }

int main(void) {
    struct sigaction action = {.sa_handler = announce, .sa_flags = SA_RESTART};
    sigfillset(&action.sa_mask);
    CHECK(!sigaction(SIGINT, &action, NULL) && !sigaction(SIGTERM, &action, NULL) && !sigaction(SIGWINCH, &action, NULL));
    say("ready\n");
    await_input();
    return 0;
}
