// Its code is in three segments with holes between them, as node's is. The linker is told where they go.
#include "common.h"

__attribute__((section("middle"))) FRAME void in_middle(void) { opaque(resident(8 * MIB)); }
__attribute__((section("last"))) FRAME void in_last(void) { opaque(resident(4 * MIB)); }

int main(void) {
    in_middle();
    in_last();
    return 0;
}
