"""The markers, which read as those of pytest-memray do."""

from __future__ import annotations

import re
from dataclasses import dataclass
from fractions import Fraction

import pytest


@dataclass(frozen=True)
class Marker:
    keyword: str
    metric: str
    per_site: bool
    help: str


MARKERS = {
    "limit_memory": Marker(
        "limit", "growth_footprint", False, "limit_memory(limit): the most that the test may add to the footprint"
    ),
    "limit_leaks": Marker(
        "location_limit", "retained_footprint", True, "limit_leaks(location_limit): the most that one line may retain"
    ),
}
_UNAPPLIED = ("filter_fn", "current_thread_only")
_SIZE = re.compile(r"\s*\+?(\d+|\d*\.\d+)\s*(?:([kmgtp])i?)?b\s*", re.IGNORECASE | re.ASCII)


@dataclass(frozen=True)
class Limit:
    marker: Marker
    size: int

    def plus(self, size: int) -> Limit:
        return Limit(self.marker, self.size + size)

    def words(self) -> str:
        return f"{'site-limit' if self.marker.per_site else 'limit'}/{self.marker.metric}/{self.size}"


def _size(name: str, text: object) -> int:
    """Every unit is binary: `1 MB` is 1,048,576 bytes."""
    found = _SIZE.fullmatch(text) if isinstance(text, str) else None
    if found is None:
        raise ValueError(f'{name} was given {text!r}, which is not a size; write one like {name}("24 MB")')
    power = " kmgtp".index((found[2] or " ").lower())
    return min(int(Fraction(found[1]) * 1024**power), 2**63)


def of(item: pytest.Item) -> list[Limit]:
    """Of each kind, the nearest marker counts: that of the test, of its class or of its module."""
    marks = ((name, marker, item.get_closest_marker(name)) for name, marker in MARKERS.items())
    return [
        Limit(marker, _size(name, mark.args[0] if mark.args else mark.kwargs.get(marker.keyword)))
        for name, marker, mark in marks
        if mark is not None
    ]


def unapplied(item: pytest.Item) -> list[str]:
    marks = (item.get_closest_marker(name) for name in MARKERS)
    return [keyword for mark in marks if mark is not None for keyword in _UNAPPLIED if mark.kwargs.get(keyword)]
