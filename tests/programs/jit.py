"""Allocates through generated code that has no unwind information and no frame pointer, as numba's has."""
import ctypes
import mmap

# push rbp; xor ebp, ebp; call rsi; pop rbp; ret
page = mmap.mmap(-1, 4096, mmap.MAP_PRIVATE, mmap.PROT_READ | mmap.PROT_WRITE | mmap.PROT_EXEC)
page.write(bytes.fromhex("55 31ed ffd6 5d c3"))
call = ctypes.CFUNCTYPE(None, ctypes.c_size_t, ctypes.c_void_p)(ctypes.addressof(ctypes.c_char.from_buffer(page)))
kept = []


@ctypes.CFUNCTYPE(None, ctypes.c_size_t)
def callback(size):
    kept.append(bytes(size))


def caller():
    call(8 << 20, ctypes.CDLL(None).malloc)
    call(4 << 20, callback)


caller()
