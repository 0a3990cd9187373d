// `many_blocks N` allocates 50,000 small blocks and frees them, N times over.
#include "common.h"

enum { BLOCKS = 50000 };

int main(int count, char **arguments) {
    static void *blocks[BLOCKS];
    CHECK(count > 1);
    for (long round = atol(arguments[1]); round > 0; round--) {
        for (int block = 0; block < BLOCKS; block++) blocks[block] = opaque(malloc(48));
        for (int block = 0; block < BLOCKS; block++) free(blocks[block]);
    }
    return 0;
}
