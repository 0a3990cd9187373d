// Touches 64 MiB of hugetlb pages, which RSS leaves out, and unmaps them straight away.
#include "common.h"

int main(void) { return munmap(write_pages(mapping(64 * MIB, READ_WRITE, ANONYMOUS | MAP_HUGETLB, -1), 64 * MIB), 64 * MIB); }
