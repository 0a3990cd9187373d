"""Objects for `tracer inspect`. It says "ready", with its own counts of live orders and of bytes in small blocks."""

import array
import ctypes
import gc
import os
import re
import sys
import tempfile


class Order:
    def __init__(self, number: int) -> None:
        self.number = number


class Meta(type):
    pass


class Point(metaclass=Meta):
    __slots__ = ("x",)


def small_bytes() -> int:
    with tempfile.TemporaryFile("w+") as file:
        kept = os.dup(2)
        os.dup2(file.fileno(), 2)
        sys._debugmallocstats()
        os.dup2(kept, 2)
        file.seek(0)
        found = re.search(r"bytes in allocated blocks *= *([\d,]+)", file.read())
    return int(found[1].replace(",", "")) if found else 0


PR_SET_PTRACER = 0x59616D61
ctypes.CDLL(None).prctl(PR_SET_PTRACER, ctypes.c_long(-1), 0, 0, 0)
orders = [Order(number) for number in range(60_000)]
del orders[::3]
# These take the blocks of dead orders, and write over all but their types.
rows = [array.array("q", [1, 2, 3, 4, 5, 0, 0][:size]) for size in (5, 7) for _ in range(5000)]
points = [Point() for _ in range(5000)]
blobs = [b"a secret" * (12_500 + number % 2) for number in range(100)]
classes = [[Order, Order, Order] for _ in range(1000)]
odd = type("<img src=x>\x1b[2J", (), {"__slots__": tuple(f"s{at}" for at in range(50))})
odds = [odd() for _ in range(10_000)]
print("ready", sum(isinstance(it, Order) for it in gc.get_objects()), small_bytes(), flush=True)
sys.stdin.read()
