"""Allocates 1 MiB from each of several code objects that no compiler would make."""

from types import FunctionType


def allocate() -> bytes:
    return b"x" * (1 << 20) + bytes(1)


CODE = allocate.__code__
ODD = [
    CODE.replace(co_name="no_lines", co_linetable=b""),
    CODE.replace(co_name="endless_number", co_linetable=b"\xef" + b"\x7f" * 100_000),
    CODE.replace(co_name="lone_\ud800", co_filename="\0"),
    CODE.replace(co_name="long" * 1_000_000),
]
KEPT = [FunctionType(code, {})() for code in ODD]
