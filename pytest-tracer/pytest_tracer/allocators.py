"""Keeping what earlier tests have freed out of a test's figures."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Optional, cast


@functools.cache
def _malloc_trim() -> Callable[[int], int] | None:
    import ctypes  # An untraced suite does without it.

    return cast(Optional[Callable[[int], int]], getattr(ctypes.CDLL(None), "malloc_trim", None))


def release_free_pages() -> None:
    """A test would otherwise reuse the pages that glibc has kept, and show no growth."""
    trim = _malloc_trim()
    if trim is not None:
        trim(0)


def warm_small_objects() -> None:
    """CPython keeps the free pages of its arenas, and one empty arena. The first test to touch them has leaked nothing."""
    objects = [bytes(400) + bytes(number % 2 + 1) for number in range(6000)]
    del objects
