// The call to `never_returns` is the last instruction of `caller`, so its return address lies outside it.
#include "common.h"

__attribute__((noreturn)) FRAME void never_returns(void) {
    opaque(malloc(1000));
    _exit(0);
}

FRAME void caller(void) { never_returns(); }

int main(void) { caller(); }
