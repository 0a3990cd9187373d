"""Keeping what earlier tests have freed out of a test's figures."""

from __future__ import annotations

import functools
import os
import re
import sys
from collections.abc import Callable
from dataclasses import dataclass

_LABELS = (rb"bytes/arena", rb"bytes in allocated blocks", rb"unused pools")
_MOST_TOUCHED = 64 << 20


@functools.cache
def _malloc_trim() -> Callable[[int], int] | None:
    import ctypes  # An untraced suite does without it.

    return getattr(ctypes.CDLL(None), "malloc_trim", None)


def release_free_pages() -> None:
    """A test would otherwise reuse the pages that glibc has kept, and show no growth."""
    trim = _malloc_trim()
    if trim is not None:
        trim(0)


@dataclass(frozen=True)
class Arenas:
    """CPython's allocator for objects of up to 512 bytes. It keeps an arena for as long as one object lives in it."""

    mapped: int
    live: int
    #: In pools that have no object. Some of them have never been touched.
    unused: int

    @classmethod
    def read(cls) -> Arenas:
        """All are 0 where another allocator has its place. The interpreter prints its figures only to stderr."""
        with open(os.memfd_create("arenas"), "rb") as file:
            stderr = os.dup(2)
            os.dup2(file.fileno(), 2)
            try:
                getattr(sys, "_debugmallocstats", lambda: None)()
            finally:
                os.dup2(stderr, 2)
                os.close(stderr)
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
        return max(self.mapped - before.mapped - leaked, 0) if self.mapped > before.mapped and leaked <= limit else 0
