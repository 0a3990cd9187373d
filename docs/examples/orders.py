"""Loads orders, exports them and stores them: the job in docs/screenshot.png."""

import json
import os
import sqlite3
import zlib
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def phase(name: str) -> Iterator[None]:
    os.access(f"/dev/null/tracer/begin/{name}", os.F_OK)
    yield
    os.access(f"/dev/null/tracer/end/{name}", os.F_OK)


def load(count: int) -> list[str]:
    return [f"order {number:06} " * 2500 for number in range(count)]


def export(orders: list[str]) -> bytes:
    text = json.dumps(orders)
    encoded = text.encode()
    return zlib.compress(encoded)


def store(orders: list[str]) -> None:
    database = sqlite3.connect(":memory:")
    database.execute("create table orders (id, body)")
    database.executemany("insert into orders values (?, ?)", enumerate(orders))
    database.close()


def main() -> None:
    with phase("load"):
        orders = load(1000)
        totals = {number: number * 0.5 for number in range(300_000)}
    with phase("export"):
        export(orders)
    with phase("store"):
        store(orders)
    totals.clear()


main()
