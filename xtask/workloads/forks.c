// `forks COUNT`: a parent with 2 GiB forks that many children, which are all alive at once.
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

static void *volatile kept;

int main(int count, char **arguments) {
    int hold[2];
    char byte;
    if (count != 2 || pipe(hold) != 0 || prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0) != 0) return 1;
    if (!(kept = malloc(2ul << 30))) return 1;
    memset(kept, 1, 2ul << 30);
    for (int left = atoi(arguments[1]); left > 0; left--) {
        pid_t child = fork();
        if (child < 0) return 1;
        if (child > 0) continue;
        close(hold[1]);
        _exit((int)read(hold[0], &byte, 1));
    }
    close(hold[1]);
    while (wait(NULL) > 0) {}
    return 0;
}
