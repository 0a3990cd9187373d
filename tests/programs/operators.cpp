// Uses each form of new and delete, survives a bad_alloc, and keeps 1,000 + 2,048 + 5,000 bytes.
#include "common.h"

#include <new>

struct alignas(256) Wide {
    char bytes[1024];
};

FRAME void released() {
    delete static_cast<long *>(opaque(new long));
    delete[] static_cast<char *>(opaque(new (std::nothrow) char[77]));
    delete static_cast<Wide *>(opaque(new Wide));
}

FRAME void kept(size_t size) { opaque(new char[size]); }

FRAME void kept_wide() { opaque(new Wide[2]); }

FRAME void after_failure() {
    kept(5000);
    opaque(nullptr);
}

int main() {
    released();
    kept(1000);
    kept_wide();
#ifndef NO_FAILURE
    try {
        kept(SIZE_MAX / 4);
    } catch (const std::bad_alloc &) {
        say("caught\n");
    }
#endif
    after_failure();
    return 0;
}
