// Takes 1,000 bytes through a function whose first instruction is a call.
#include "common.h"

static char pool[1000];

__attribute__((used)) FRAME void *start_of_pool(void) { return pool; }

void *take(size_t size);
__asm__(".text; .globl take; .type take, @function; take: call start_of_pool; ret; .size take, . - take");

int main(void) { return opaque(take(sizeof pool)) != pool; }
