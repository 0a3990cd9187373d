// `family HOW`: children that hold memory at the same time, in turn, copied on write, or shared.
#include "common.h"

static char *inherited;

static void own_40(void) { resident(40 * MIB); }
static void rewrite_8(void) { write_pages(inherited, 8 * MIB); }
static void rewrite_8_and_wait(void) {
    char byte;
    rewrite_8();
    CHECK(read(0, &byte, 1) == 0);
}
static void rewrite_40(void) { write_pages(inherited, 40 * MIB); }

int main(int count, char **arguments) {
    CHECK(count == 2);
    if (!strcmp(arguments[1], "together")) in_children(3, own_40);
    if (!strcmp(arguments[1], "in-turn"))
        for (int turn = 0; turn < 20; turn++) in_children(1, own_40);
    if (!strcmp(arguments[1], "copied") || !strcmp(arguments[1], "copied-until-eof")) {
        inherited = resident(40 * MIB);
        in_children(5, strcmp(arguments[1], "copied") ? rewrite_8_and_wait : rewrite_8);
    }
    if (!strcmp(arguments[1], "shared")) {
        inherited = mapping(40 * MIB, READ_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1);
        in_children(4, rewrite_40);
    }
    return 0;
}
