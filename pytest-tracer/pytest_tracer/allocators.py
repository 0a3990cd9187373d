"""Keeping what earlier tests have freed out of a test's figures."""

from __future__ import annotations

import functools
import re
import sys
from collections.abc import Callable
from dataclasses import dataclass
from io import FileIO
from os import close, dup, dup2, memfd_create  # Tests replace what `os` has, and `open`.

_LABELS = (rb"bytes/arena", rb"bytes in allocated blocks", rb"unused pools", rb"arenas reclaimed")
_MOST_TOUCHED = 64 << 20
_ARENA = 1 << 20
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


@functools.cache
def _from_glibc(name: str) -> Callable[..., int]:
    import ctypes  # An untraced suite does without it.

    return getattr(ctypes.CDLL(None), name, lambda *_: 0)


def keep_few_pages() -> None:
    """glibc would come to keep up to 64 MiB at the top of each thread's heap, which `malloc_trim` does not release."""
    for setting in (_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD):
        _from_glibc("mallopt")(setting, 1 << 20)


def release_free_pages() -> None:
    """A test would otherwise reuse the pages that glibc has kept, and show no growth."""
    _from_glibc("malloc_trim")(0)


@dataclass(frozen=True)
class Arenas:
    """CPython's allocator for objects of up to 512 bytes. It keeps an arena for as long as one object lives in it."""

    mapped: int
    live: int
    #: In pools that have no object. Some of them have never been touched.
    unused: int
    reclaimed: int

    @classmethod
    def read(cls) -> Arenas:
        """All are 0 where another allocator has its place. The interpreter prints its figures only to stderr."""
        with FileIO(memfd_create("arenas")) as file:
            stderr = dup(2)
            dup2(file.fileno(), 2)
            try:
                getattr(sys, "_debugmallocstats", lambda: None)()
            finally:
                dup2(stderr, 2)
                close(stderr)
            file.seek(0)
            text = file.read().replace(b",", b"")
        found = (re.search(label + rb"[^=\n]*= +(\d+)", text) for label in _LABELS)
        return cls(*(int(number[1]) if number else 0 for number in found))

    def touch_unused(self) -> None:
        """The first test to use these pools would otherwise retain their pages."""
        # A pool has room for 31 objects of 512 bytes, and its header.
        objects = [bytes(470) for _ in range(min(self.unused, _MOST_TOUCHED) * 31 // 32 // 512)]
        del objects

    def slack_since(self, before: Arenas, limit: int) -> int:
        """What new arenas hold beyond their objects. That is no leak, unless the objects are one."""
        leaked = self.live - before.live
        # One empty arena is kept too, and a new one may have taken the place of the last.
        added = self.mapped - before.mapped + (_ARENA if self.reclaimed > before.reclaimed else 0)
        return max(added - leaked, 0) if added > 0 and leaked <= limit else 0
