// Says whether it runs with another user's rights than those of its caller.
#include "common.h"

int main(void) {
    say(geteuid() == getuid() ? "same user\n" : "another user\n");
    return 0;
}
