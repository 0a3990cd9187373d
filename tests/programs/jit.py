"""Allocates through generated code that has no unwind information and no frame pointer, as numba's has."""
import ctypes
import mmap
import platform

CODE = {
    # push rbp; xor ebp, ebp; call rsi; pop rbp; ret
    "x86_64": "55 31ed ffd6 5d c3",
    # stp x29, x30, [sp, #-16]!; mov x29, #0; blr x1; ldp x29, x30, [sp], #16; ret
    "aarch64": "fd7bbfa9 1d0080d2 20003fd6 fd7bc1a8 c0035fd6",
}
page = mmap.mmap(-1, 4096, mmap.MAP_PRIVATE, mmap.PROT_READ | mmap.PROT_WRITE | mmap.PROT_EXEC)
page.write(bytes.fromhex(CODE[platform.machine()]))
call = ctypes.CFUNCTYPE(None, ctypes.c_size_t, ctypes.c_void_p)(ctypes.addressof(ctypes.c_char.from_buffer(page)))
kept = []


@ctypes.CFUNCTYPE(None, ctypes.c_size_t)
def callback(size):
    kept.append(bytes(size))


def caller():
    call(8 << 20, ctypes.CDLL(None).malloc)
    call(4 << 20, callback)


caller()
