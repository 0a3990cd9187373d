// 9 successful calls ask for 51,100 bytes. 41,100 are live at the peak, 700 are never freed, and one block is temporary.
#include "common.h"

static volatile size_t too_much = SIZE_MAX / 2;

__attribute__((constructor)) static void before_main(void) { opaque(malloc(700)); }

int main(void) {
    void *aligned, *refused;
    free(opaque(NULL));
    void *grown = opaque(reallocarray(opaque(calloc(100, 100)), 300, 100));
    void *volatile fresh = opaque(realloc(opaque(NULL), 400));
    CHECK(!opaque(realloc(fresh, too_much)) && !opaque(calloc(too_much, 4)) && posix_memalign(&refused, 64, too_much) != 0);
    CHECK(posix_memalign(&aligned, 64, 1000) == 0);
    void *others[] = {opaque(aligned_alloc(8, 2000)), opaque(memalign(256, 3000)), opaque(valloc(4000))};
    free(opaque(malloc(0)));
    CHECK(!opaque(realloc(grown, 0)));
    free(fresh);
    free(opaque(aligned));
    for (int index = 0; index < 3; index++) free(others[index]);
    return 0;
}
