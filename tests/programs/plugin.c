// A library whose function NAME allocates SIZE bytes.
#include "common.h"

#ifndef NAME
#define NAME work
#define SIZE 1
#endif

void NAME(void) { opaque(malloc(SIZE)); }
