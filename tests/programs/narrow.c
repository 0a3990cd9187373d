// A 32-bit program without a C library. It maps 24 MiB, touches it, unmaps half and exits with status 7.
enum { EXIT = 1, OLD_MMAP = 90, MUNMAP = 91, SIZE = 24 << 20, READ_WRITE = 3, ANONYMOUS = 0x22 };

static long call(long number, long first, long second) {
    __asm__ volatile("int $0x80" : "+a"(number) : "b"(first), "c"(second) : "memory");
    return number;
}

void _start(void) {
    long request[] = {0, SIZE, READ_WRITE, ANONYMOUS, -1, 0};
    long start = call(OLD_MMAP, (long)request, 0);
    for (long at = 0; at < SIZE; at += 4096) ((volatile char *)start)[at] = 1;
    call(MUNMAP, start, SIZE / 2);
    call(EXIT, 7, 0);
}
